"""Run history through the engine, and judge what it would have published."""
