"""Converts messages to bytes and back.

Pickling a dataclass imports its class on both sides, which adds a tenth to a tiny request's CPU time. The two messages
that every task needs are therefore pickled as field values, in declaration order.
"""

import pickle
from dataclasses import fields
from itertools import starmap
from operator import attrgetter

from bellwright_service.core.tasks import Reply, Task
from bellwright_service.pool.messages import Assignment, Completion, Message

_get_task_values = attrgetter(*(field.name for field in fields(Task)))
_get_reply_values = attrgetter(*(field.name for field in fields(Reply)))


def encode_message(message: Message) -> bytes:
    if isinstance(message, Assignment):
        tasks = [*map(_get_task_values, (message.payload, *message.followers))]
        return pickle.dumps(("assignment", tasks, message.memory_allowance, message.thread_count))
    if isinstance(message, Completion):
        return pickle.dumps(("completion", [*map(_get_reply_values, (message.payload, *message.earlier_replies))]))
    return pickle.dumps(("other", message))


def decode_message(content: bytes) -> Message:
    record = pickle.loads(content)
    if record[0] == "assignment":
        _, tasks, memory_allowance, thread_count = record
        task, *followers = starmap(Task, tasks)
        return Assignment(task, followers, memory_allowance, thread_count)
    if record[0] == "completion":
        reply, *earlier_replies = starmap(Reply, record[1])
        return Completion(reply, earlier_replies)
    message: Message = record[1]
    return message
