"""The demo's page: the stand-in's channel, in a browser."""

from integrations.simulated.page.routes import add_page

__all__ = ["add_page"]
