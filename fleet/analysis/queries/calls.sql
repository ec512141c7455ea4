-- Read only by a process of fleet 0.1 that outlives an upgrade. See joined_calls.sql.
SELECT
    {cell} AS cell, case_id, trial, venue, position, asked.request::JSON AS request, asked.text,
    asked.reply::JSON AS reply, asked.cut_short, asked.thought, asked.reused, asked.attempts,
    asked.seconds,
    asked.uncached_tokens + asked.cache_read_tokens + asked.cache_write_tokens AS input_tokens,
    asked.cache_read_tokens, asked.cache_write_tokens, asked.output_tokens
FROM (
    SELECT case_id, trial, venue, unnest(range(len(calls))) AS position, unnest(calls) AS asked
    FROM {rows}
)
