-- The position of the one row that counts for each case and trial, and how many more rows of
-- its generation were scored or rejected.
-- Positions follow the shards' names, so even a tie falls the same way every time.
SELECT
    arg_min(position, (status = 'failed', started_at, position)) AS position,
    greatest(count(*) FILTER (status <> 'failed') - 1, 0) AS repeats
FROM {rows} AS played
LEFT JOIN {generations} AS current USING (case_id, trial)
WHERE played.generation = coalesce(current.generation, 0)
GROUP BY case_id, trial
ORDER BY position
