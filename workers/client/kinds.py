from workers.client.retries import PROBE as PROBE  # TEMPORARY
from workers.client.retries import PROBE_TOKENS as PROBE_TOKENS  # TEMPORARY
from workers.settings import SAMPLING as SAMPLING  # TEMPORARY
