"""The process in which a server refreshes a profile. Its job comes on standard input, since it holds a password."""

import signal
import sys

from pydantic import TypeAdapter

from assistant.errors import RolesqlError
from assistant.service.profiles.file import MAX_AGE, ProfileFile
from policy import Policy


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # which unwinds, and so stops its query
    file, policy = TypeAdapter(tuple[ProfileFile, str]).validate_json(sys.stdin.buffer.read())
    try:
        file.refresh(Policy.from_yaml(policy), max_age=MAX_AGE)
    except RolesqlError as error:
        print(error)
        sys.exit(2)
    except Exception as error:
        print(f"it stopped with {type(error).__name__}. Run `rolesql profile` to see why.")  # its text may be a value
        sys.exit(2)


if __name__ == "__main__":
    main()
