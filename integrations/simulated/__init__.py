"""A fleet and a Slack that run in this process, shared by the demo and the tests."""
