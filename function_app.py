"""Cortex as an Azure Function app."""

from azure.functions import FunctionApp

from functions.triggers import durable, http, timers

app = FunctionApp()
for triggers in (http, durable, timers):
    app.register_blueprint(triggers.blueprint)
