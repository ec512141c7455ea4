-- How many conversations were rejected or failed at each level of a dial, most first.
SELECT {dial}::VARCHAR AS level, count(*) AS conversations
FROM {conversations}
WHERE status <> 'scored'
GROUP BY 1
ORDER BY 2 DESC, 1
