"""One sensor as pure logic. It reads no clock, socket, file or global random state."""
