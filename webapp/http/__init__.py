"""The ASGI application, all middleware, and the error replies that the API and the pages share."""
