class Refusal(Exception):
    """The work cannot be done. The message is a sentence for the user that names the cause."""
