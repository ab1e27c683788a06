"""What to tell a user whose Mosquitto is confined by AppArmor, as on recent Ubuntu."""

from collections.abc import Iterable

# Mosquitto's words for a configuration that it may not read.
REFUSAL = "Unable to open config file"
CAUSE = "AppArmor's profile lets Mosquitto read its configuration only under /etc/mosquitto"


def how_to_allow(folders: Iterable[str]) -> str:
    """The folders are patterns of AppArmor, in which * stands for any part of a name."""
    rules = "".join(f'\n    "{folder}/**" r,' for folder in folders)
    return (
        "add these lines to /etc/apparmor.d/local/mosquitto, and then run "
        f"`sudo apparmor_parser -r /etc/apparmor.d/mosquitto`:{rules}"
    )
