"""The parts of Sparkplug B's protobuf messages that are used here. The parser skips the rest."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# For each message, its fields: number, then type. A list stands for a repeated field.
# Text is read as bytes, so that one name that is not UTF-8 cannot spoil a message.
MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Payload": {
        "timestamp": (1, "uint64"),
        "metrics": (2, ["Metric"]),
        "seq": (3, "uint64"),
        "uuid": (4, "bytes"),
        "body": (5, "bytes"),
    },
    "Metric": {
        "name": (1, "bytes"),
        "alias": (2, "uint64"),
        "timestamp": (3, "uint64"),
        "datatype": (4, "uint32"),
        "is_historical": (5, "bool"),
        "is_null": (7, "bool"),
        "properties": (9, "PropertySet"),
        "int_value": (10, "uint32"),
        "long_value": (11, "uint64"),
        "float_value": (12, "float"),
        "double_value": (13, "double"),
        "boolean_value": (14, "bool"),
        "string_value": (15, "bytes"),
        "template_value": (18, "Template"),
    },
    "Template": {"metrics": (2, ["Metric"]), "is_definition": (5, "bool")},
    "PropertySet": {"keys": (1, ["bytes"]), "values": (2, ["PropertyValue"])},
    "PropertyValue": {
        "int_value": (3, "uint32"),
        "long_value": (4, "uint64"),
        "boolean_value": (7, "bool"),
        "string_value": (8, "bytes"),
    },
}


def _payload_class() -> Any:
    fields = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto", syntax="proto2")
    for message_name, table in MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, given) in table.items():
            repeated = isinstance(given, list)
            kind = given[0] if isinstance(given, list) else given
            label = fields.LABEL_REPEATED if repeated else fields.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            if kind in MESSAGES:
                field.type, field.type_name = fields.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = fields.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _payload_class()
