-- The conversations that took the same numbers of replies from the same sources.
SELECT sources, count(*)
FROM {rows}
WHERE status <> 'failed' AND sources IS NOT NULL
GROUP BY sources
