"""The parts of `convert-qnn-to-channels-last`."""
