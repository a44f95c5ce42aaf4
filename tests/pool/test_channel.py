"""Messages arrive with every field, whatever the size of their body."""

import socket
import tempfile
from dataclasses import fields, replace

import pytest

from bellwright_service.core.tasks import INLINE_BYTES, Task, close_body, iterate_chunks
from bellwright_service.pool.channel import Channel
from bellwright_service.pool.messages import Assignment, Resume


@pytest.fixture
def channels():
    first, second = socket.socketpair()
    with first, second:
        yield Channel(first), Channel(second)


@pytest.mark.parametrize("is_file", [False, True])
@pytest.mark.parametrize("size", [0, INLINE_BYTES, INLINE_BYTES + 1])
def test_every_field_of_a_task_arrives(channels, size, is_file):
    sender, receiver = channels
    content = b"x" * size
    # Each field holds its own name, so that a dropped or swapped field is detected.
    follower = Task(**{field.name: field.name for field in fields(Task)} | {"body": b"follower"})
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(content)
        task = replace(follower, body=file if is_file else content)
        sender.send(Assignment(task, [follower], memory_allowance=1, thread_count=2))
    message = receiver.receive()
    assert b"".join(iterate_chunks(message.payload.body)) == content
    close_body(message.payload.body)
    message.payload.body = task.body
    assert message == Assignment(task, [follower], memory_allowance=1, thread_count=2)


def test_a_partial_frame_is_kept_until_the_rest_arrives(channels):
    sender, receiver = channels
    sender.send(Resume(3))
    frame = receiver.socket.recv(1000)
    receiver.socket.setblocking(False)
    for byte in frame:
        with pytest.raises(BlockingIOError):
            receiver.receive()
        sender.socket.send(bytes([byte]))
    assert receiver.receive() == Resume(3)
    sender.socket.close()
    with pytest.raises(EOFError):
        receiver.receive()
