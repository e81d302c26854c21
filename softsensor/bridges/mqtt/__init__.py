"""The MQTT bridge. `broker` and `bridge` need the `mqtt` extra."""
