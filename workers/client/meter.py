from workers.client.budget import LATENCY_BUCKETS as LATENCY_BUCKETS  # TEMPORARY
