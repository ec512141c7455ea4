from workers.client.errors import Cause as Cause  # TEMPORARY
