"""Keeps work that loads one file several times from repeating what is odd about it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def notices_once(level: int = logging.INFO) -> Iterator[None]:
    """Notices below `level` are dropped altogether."""
    logger, seen = logging.getLogger("rootward"), set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        known = len(seen)
        seen.add(record.getMessage())
        return record.levelno >= level and len(seen) > known

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)
