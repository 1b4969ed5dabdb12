"""Planned agents: a session turns a request into a graph of tasks, runs it, and learns.

A session is one run, whose log holds branches (`shared/runs/branch.py`). A branch is the agent loop
with its own prompt and tools, or one tool call, or a handler. `pipeline.py` makes a pass whenever a
branch ends. It opens further branches, and stops at the first that has not ended. When all of them
wait for people, the session's clock stops.

Another plan follows if the user has sent a message, or once if a task failed that had written
nothing. The message `stop` skips the tasks that have not started.
"""
