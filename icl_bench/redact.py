"""Keeping secrets out of messages, logs and records."""

import os
import re

SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
SHORTEST = 8
"""A shorter value is a switch or a placeholder, and would match ordinary words."""


def redact(text: str, *secrets: str) -> str:
    """Mask credentials in URLs, `secrets`, and the values of environment variables that are named like secrets."""
    for secret in (*secrets, *(value for name, value in os.environ.items() if SECRET_NAME.search(name))):
        if len(secret) >= SHORTEST:
            text = text.replace(secret, "***")
    return URL_CREDENTIALS.sub("***@", text)
