INSERT INTO _chload_ledger VALUES
('t','intent','0f67e26598301ae6','{"feeds":false,"boot":1740820939,"before":{"1":2,"2":2},"staged":{"1":1,"2":1,"3":1}}','0f67e26598301ae6','2025-03-01 09:23:05.147626'),
('t','load','second','files:5f0beddc30e5f134e1fd59df5a42038e','0f67e26598301ae6','2025-03-01 09:23:05.147626');
CREATE TABLE _chload_0f67e26598301ae6_lease (`at` DateTime) ENGINE = MergeTree ORDER BY tuple() COMMENT '{"chload":1,"table":"t","at":1740820984}';
CREATE TABLE _chload_0f67e26598301ae6_moves (`part` Int64, `n` Nullable(Int64)) ENGINE = MergeTree PARTITION BY part ORDER BY part SETTINGS max_bytes_to_merge_at_max_space_in_pool = 0, parts_to_delay_insert = 100000, parts_to_throw_insert = 100000, max_parts_in_total = 1000000, non_replicated_deduplication_window = 100000 COMMENT '{"chload":1,"table":"t","at":1740820984}';
INSERT INTO _chload_0f67e26598301ae6_moves VALUES (1, 11), (2, 21), (3, 31);
ALTER TABLE _chload_0f67e26598301ae6_moves MOVE PARTITION ID '1' TO TABLE t
