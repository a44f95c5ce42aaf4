"""Transports messages over a socket pair that only the pool and one worker hold."""

import os
import socket
import struct
import tempfile
from dataclasses import replace
from typing import IO, Any, Generic, TypeVar

from bellwright_service.core.tasks import CHUNK_BYTES, INLINE_BYTES
from bellwright_service.pool.messages import Assignment, Completion, Message
from bellwright_service.pool.serialization import decode_message, encode_message

Outgoing = TypeVar("Outgoing", bound=Message)
Incoming = TypeVar("Incoming", bound=Message)

_HEADER = struct.Struct("I")
_DESCRIPTOR = struct.Struct("i")
_ANCILLARY_BYTES = socket.CMSG_LEN(_DESCRIPTOR.size)
# A whole message fits in the socket's buffer, so that sending never blocks the event loop.
_BUFFER_BYTES = 4 * INLINE_BYTES


class Channel(Generic[Outgoing, Incoming]):
    """A frame is a length and a serialized message. A body above INLINE_BYTES is sent as a file descriptor."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        self.socket = connection
        self._buffer = b""
        self._descriptors: list[int] = []

    def send(self, message: Outgoing) -> None:
        body = message.payload.body if isinstance(message, (Assignment, Completion)) else b""
        if not isinstance(body, bytes):
            self._send_with_file(message, body)
        elif len(body) <= INLINE_BYTES:
            self.socket.sendall(_encode_frame(message))
        else:
            with tempfile.TemporaryFile(buffering=CHUNK_BYTES) as file:
                file.write(body)
                file.flush()
                self._send_with_file(message, file)

    def receive(self) -> Incoming:
        """Return the next message.

        Raises EOFError if the peer closed the socket, and BlockingIOError if a non-blocking socket has no whole frame.
        """
        while True:
            # `socket.recv_fds` does the same, at a higher cost when no descriptor arrives.
            data, ancillary_items, _, _ = self.socket.recvmsg(INLINE_BYTES, _ANCILLARY_BYTES)
            if not data:
                raise EOFError
            self._buffer += data
            for _, _, descriptor in ancillary_items:
                self._descriptors += _DESCRIPTOR.unpack(descriptor)
            size = len(self._buffer) - _HEADER.size
            if size >= 0 and size >= _HEADER.unpack_from(self._buffer)[0]:
                break
        # The two sides alternate, so no bytes follow the frame.
        message: Any = decode_message(self._buffer[_HEADER.size :])
        self._buffer = b""
        if self._descriptors:
            message.payload.body = os.fdopen(self._descriptors.pop(), "rb")
        return message  # type: ignore[no-any-return]

    def _send_with_file(self, message: Any, file: IO[bytes]) -> None:
        frame = _encode_frame(replace(message, payload=replace(message.payload, body=b"")))
        if remainder := frame[socket.send_fds(self.socket, [frame], [file.fileno()]) :]:
            self.socket.sendall(remainder)


def _encode_frame(message: Message) -> bytes:
    content = encode_message(message)
    return _HEADER.pack(len(content)) + content
