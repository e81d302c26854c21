"""The OPC UA bridge. All but `config` and `standing` need the `opcua` extra."""
