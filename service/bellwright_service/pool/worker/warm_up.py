"""Loads everything that a task needs, once, before workers are forked."""

import orjson

import bellwright.warm_up
from bellwright.readers.warm_up import warm_up as warm_up_readers
from bellwright_service.core.settings import Settings
from bellwright_service.core.tasks import Task
from bellwright_service.execution.tasks import execute_task
from bellwright_service.schemas import examples


def warm_up() -> None:
    bellwright.warm_up.warm_up()
    warm_up_readers()
    # The examples trigger the remaining lazy imports and caches.
    for example in examples.SOLVE.values():
        execute_task(Task("solve", orjson.dumps(example["value"])), Settings.model_construct())
