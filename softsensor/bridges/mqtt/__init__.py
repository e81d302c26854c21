"""The MQTT bridge. All but `config` and `messages` need the `mqtt` extra."""
