from tests.labs.process import make_bot  # noqa: F401
