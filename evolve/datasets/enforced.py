"""The policy that a customer's cases are judged by. An admin's edit is in the state store, and not in the file."""

from assistant.config import Config
from assistant.service.policies.policy_file import in_force
from assistant.state import State
from policy import Policy


def enforced_policy(config: Config, database: str) -> Policy:
    """As for `rolesql ask`: the store's newest revision, or the file if it has been edited since."""
    path = config.database(database)[1].policy
    with State(config.state) as state:
        text, revision = in_force(state, database, path)
    return Policy.from_yaml(text, f"revision {revision} of {database}'s policy" if revision else str(path))
