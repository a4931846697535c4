"""The SQL of the views that are more than a filter. They read tables in the schema `stored`."""

EPISODES = """
SELECT *, (end_ns - start_ns) / 1e9 AS duration_s, {quarantined} AS quarantined
FROM stored.episodes
"""
IS_QUARANTINED = "episode_id IN (SELECT episode_id FROM stored.quarantine)"
IS_CHANNEL = "own.channel NOT IN ('log_time_ns', 'stamp_ns') AND own.type <> 'string'"

# To join each reading with every episode of its log would take a long shift's episodes squared. So
# time is cut into slots as long as the log's mean episode, and a reading meets those in its slot.
# DuckDB ranks NaN above every number, so `value > 40` would be true of one.
READINGS = f"""
WITH series AS (
    SELECT log_id, stream || ':' || own.channel AS channel, clock.integers AS times, CASE
        WHEN len(own.floats) > 0 THEN own.floats
        WHEN own.type = 'uint64' THEN [n + IF(n < 0, pow(2, 64), 0) FOR n IN own.integers]
        ELSE own.integers::DOUBLE[] END AS numbers
    FROM {{samples}} AS own JOIN {{samples}} AS clock USING (log_id, stream, chunk)
    WHERE clock.channel = 'log_time_ns' AND {IS_CHANNEL}
), logs AS (
    SELECT log_id, hash(log_id) AS log_key, any_value(log) AS log,
        greatest(1, avg(end_ns - start_ns)::BIGINT) AS slot_ns
    FROM stored.episodes GROUP BY log_id
), phases AS (
    SELECT episode_id, list(struct_pack(start_ns, end_ns, value)) AS phases
    FROM stored.labels WHERE kind = 'phase' GROUP BY episode_id
), slots AS (
    SELECT episode_id, log_key, start_ns, end_ns, phases,
        unnest(range(start_ns // slot_ns, end_ns // slot_ns + 1)) AS slot
    FROM stored.episodes JOIN logs USING (log_id) LEFT JOIN phases USING (episode_id)
), single AS (
    SELECT log_key, log, slot_ns, channel, unnest(times) AS time_ns, unnest(numbers) AS value
    FROM series JOIN logs USING (log_id)
)
SELECT episode_id, log, channel, time_ns, value,
    list_max([p FOR p IN phases IF time_ns BETWEEN p.start_ns AND p.end_ns]).value AS phase
FROM single JOIN slots ON single.log_key = slots.log_key AND time_ns // slot_ns = slot
    AND time_ns BETWEEN start_ns AND end_ns
WHERE isfinite(value)
"""

EMBEDDED_FRAMES = """
WITH frames AS (
    SELECT log_id, stream, backbone, weights_sha256, unnest(time_ns) AS time_ns,
        unnest([vectors[n * width + 1 : (n + 1) * width] FOR n IN range(len(time_ns))]) AS vector,
        unnest([
            regions[n * 16 * depth + 1 : (n + 1) * 16 * depth] FOR n IN range(len(time_ns))
        ]) AS regions
    FROM stored.embeddings SEMI JOIN stored.episodes USING (log_id)
)
SELECT episode_id, log, stream, time_ns, vector, regions, backbone, weights_sha256
FROM frames JOIN stored.episodes USING (log_id) WHERE time_ns BETWEEN start_ns AND end_ns
"""

STORED_EXTREMES = """
SELECT episode_id, log, channel, min, max, min_ns, max_ns
FROM stored.extremes JOIN stored.episodes USING (episode_id)
"""
COMPUTED_EXTREMES = """
SELECT episode_id, log, channel, min(value) AS min, max(value) AS max,
    arg_min(time_ns, (value, time_ns)) AS min_ns, arg_max(time_ns, (value, -time_ns)) AS max_ns
FROM ({readings}) GROUP BY episode_id, log, channel
"""
UNMEASURED_STREAMS = """
SELECT DISTINCT regexp_replace(channel, ':[*]$', '') FROM stored.extremes WHERE episode_id IS NULL
"""
"""The streams of which the table `extremes` lacks some channels."""

STORED_CHANNELS = """
SELECT DISTINCT channel FROM stored.extremes SEMI JOIN stored.episodes USING (episode_id)
"""
COMPUTED_CHANNELS = f"""
SELECT DISTINCT stream || ':' || own.channel AS channel
FROM {{samples}} AS own SEMI JOIN stored.episodes USING (log_id) WHERE {IS_CHANNEL}
"""
PHASES = "SELECT DISTINCT value FROM stored.labels WHERE kind = 'phase'"
STAND_INS = "SELECT unnest(regexp_extract_all(text, {pattern})) FROM ({texts}) AS texts(text)"
MAY_HAVE_STAND_INS = {
    "episodes": 'SELECT log FROM stored.episodes UNION SELECT "group" FROM stored.episodes',
    "labels": "SELECT log FROM stored.labels UNION SELECT value FROM stored.labels",
}
