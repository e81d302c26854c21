"""The OPC UA bridge. All but `config` needs the `opcua` extra."""
