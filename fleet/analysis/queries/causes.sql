-- Why conversations were not scored, commonest first. One kind of exception at one line of a
-- bench is one cause, and its commonest message stands for the rest.
SELECT
    status, arg_min(cause, (-times, cause)) || if(count(*) > 1, ', and the like', '') AS cause,
    sum(times) AS conversations
FROM (
    SELECT status, coalesce(cause, 'no cause was recorded') AS cause, count(*) AS times
    FROM {rows}
    WHERE status <> 'scored'
    GROUP BY ALL
)
GROUP BY status, coalesce(nullif(regexp_extract(cause, '^.*\.py, line \d+: \w+'), ''), cause)
ORDER BY status DESC, conversations DESC, 2
