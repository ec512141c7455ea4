-- Why conversations were not scored, commonest first. One kind of exception at one line of a
-- bench is one cause, whatever its messages.
SELECT
    status, min(cause) || if(count(DISTINCT cause) > 1, ', and the like', '') AS cause,
    count(*) AS conversations
FROM (SELECT status, coalesce(cause, 'no cause was recorded') AS cause FROM {rows})
WHERE status <> 'scored'
GROUP BY status, coalesce(nullif(regexp_extract(cause, '^\S+, line \d+: \w+'), ''), cause)
ORDER BY status DESC, conversations DESC, 2
