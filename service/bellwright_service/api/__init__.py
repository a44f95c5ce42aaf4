"""The FastAPI application. It passes bodies through unparsed: workers parse, solve and serialize."""
