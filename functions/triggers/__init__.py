"""Azure Functions triggers. Only this package imports the Functions SDKs."""
