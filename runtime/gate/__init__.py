"""The one way from a plan to a tool."""
