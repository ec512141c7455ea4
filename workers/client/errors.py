"""The ways in which asking a model can end without a reply.

Each message is one line that names the cause, and holds no key.
"""

MESSAGES_LIKE = 'Give messages like [{"role": "user", "content": "Hello"}]'
REPORT_IT = "That is a fault in fleet: please report it"


class Fault(Exception):
    """A call that got no reply, after whatever retries it deserved."""


class Rejected(Fault):
    """This conversation cannot be played, and trying again would not help."""


class Misuse(Rejected):
    """The bench asked in a way that no venue takes. It counts as an exception in the bench."""


class Failed(Fault):
    """This conversation's request keeps failing on a venue that answers others."""


class VenueDown(Fault):
    """The venue answers nobody for now. Its conversations are unplayed, not failed."""


class VenueOut(VenueDown):
    """The venue is of no more use in this run: out of credit, a refused key, a wrong setting."""
