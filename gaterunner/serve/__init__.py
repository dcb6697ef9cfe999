"""The MCP server. Only `server` knows the SDK."""
