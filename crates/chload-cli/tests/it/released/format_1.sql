CREATE TABLE t (`part` Int64, `n` Nullable(Int64)) ENGINE = MergeTree PARTITION BY part ORDER BY part;
INSERT INTO t VALUES (1, 10), (2, 20), (1, 12), (2, 22);
CREATE TABLE _chload_ledger (`target` String, `kind` LowCardinality(String), `key` String, `value` String, `load` String, `at` DateTime64(6, 'UTC') DEFAULT now64(6)) ENGINE = MergeTree ORDER BY (target, kind, key) COMMENT '{"chload":1}';
INSERT INTO _chload_ledger VALUES
('t','load','voided','files:475e49c0383fd5303fa471a5476b3264','0d086d2b0e3daacc','2025-03-01 09:22:58.651990'),
('t','done','0d086d2b0e3daacc','','0d086d2b0e3daacc','2025-03-01 09:22:58.672719'),
('t','created','','','7c176b630acc202f','2025-03-01 09:22:59.623852'),
('t','intent','7c176b630acc202f','{"feeds":false,"boot":1740820939,"before":{},"staged":{"1":1,"2":1}}','7c176b630acc202f','2025-03-01 09:22:59.879363'),
('t','load','first','files:475e49c0383fd5303fa471a5476b3264','7c176b630acc202f','2025-03-01 09:22:59.879363'),
('t','done','7c176b630acc202f','','7c176b630acc202f','2025-03-01 09:22:59.919630'),
('t','file','landing/a.csv','1 12 1772323200000000000','212df8601e2aa8ef','2025-03-01 09:23:00.179701'),
('t','intent','212df8601e2aa8ef','{"feeds":false,"boot":1740820939,"before":{"1":1},"staged":{"1":1}}','212df8601e2aa8ef','2025-03-01 09:23:00.179701'),
('t','done','212df8601e2aa8ef','','212df8601e2aa8ef','2025-03-01 09:23:00.219482'),
('t','intent','123b5b72b073fd70','{"feeds":false,"boot":1740820939,"before":{"2":1},"staged":{"2":1}}','123b5b72b073fd70','2025-03-01 09:23:00.491928'),
('t','version','9462c856bef2da0004b58de5f94c4fdc 1 de306bd00599916b3b2fc75d68cfd841','','123b5b72b073fd70','2025-03-01 09:23:00.491928'),
('t','done','123b5b72b073fd70','','123b5b72b073fd70','2025-03-01 09:23:00.514070'),
('t','consumed','9462c856bef2da0004b58de5f94c4fdc','1 de306bd00599916b3b2fc75d68cfd841','','2025-03-01 09:23:00.538087')
