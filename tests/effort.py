"""How much this run of the tests does. `conftest.py` fills it in from the command line."""

ROUNDS = 1
DEVICE = None
FLOAT_MODELS = None
USES_OUTSIDE_TOOLS = True
