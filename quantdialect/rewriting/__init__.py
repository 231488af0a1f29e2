"""Helpers that change IR, for frontends and passes alike."""

__all__: list[str] = []
