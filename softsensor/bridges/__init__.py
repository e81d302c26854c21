"""Links between a plant and a runtime. Each is an ordinary client, in its own process."""
