-- A store of the first schema, which every later version must open whole. Never regenerate it.
PRAGMA auto_vacuum=INCREMENTAL;
BEGIN TRANSACTION;
CREATE TABLE alembic_version ( version_num VARCHAR(32) NOT NULL, CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num) );
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE announcements ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, created DOUBLE NOT NULL, due DOUBLE NOT NULL, payload TEXT NOT NULL, request_id INTEGER, FOREIGN KEY(request_id) REFERENCES requests (id) ON DELETE CASCADE );
INSERT INTO "announcements" VALUES(1,1.7988621178022968769e+09,1.7988621178022968769e+09,'{"type": "request", "client": "192.168.1.20", "profile": "default", "site": "blocked.example", "message": "for homework"}',1);
CREATE TABLE attempts ( name TEXT NOT NULL, expires DOUBLE NOT NULL );
INSERT INTO "attempts" VALUES('ask 192.168.1.20',1.79886571778686165812e+09);
INSERT INTO "attempts" VALUES('ask',1.7988657178012988567e+09);
CREATE TABLE events ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, time DOUBLE NOT NULL, nonce BIGINT NOT NULL, client TEXT NOT NULL, profile TEXT NOT NULL, action TEXT NOT NULL, category TEXT NOT NULL, kind TEXT NOT NULL, site TEXT NOT NULL, reference TEXT NOT NULL, search TEXT NOT NULL, url TEXT NOT NULL, page TEXT NOT NULL, title TEXT NOT NULL, digest TEXT NOT NULL, evidence TEXT NOT NULL, preview BLOB NOT NULL );
INSERT INTO "events" VALUES(1,1.79886211770541357994e+09,6278606998077138601,'192.168.1.20','default','blocked','adult-text','page','blocked.example','215be44dab4ba27d','192.168.1.20 default überschrift the text scored 90 word  https://blocked.example/page?token=***




','https://blocked.example/page?token=***','','Überschrift','','{"reasons":["the text scored 90"],"measures":[["text",90.0,60.0]],"terms":{"word":40.0}}',X'');
INSERT INTO "events" VALUES(2,1798862117.77091,8816575710990776722,'192.168.1.20','default','blurred','adult-picture','image','gallery.example','30a252c522b4f03a','192.168.1.20 default  a flagged picture https://gallery.example/album https://cdn.example/7.jpg




','https://cdn.example/7.jpg','https://gallery.example/album','','0000000000000000000000000000000000000000000000000000000000000007','{"reasons":["a flagged picture"],"measures":[],"terms":{}}',X'89504E470D0A1A0A0000000D4948445200000002000000020802000000FDD49A730000001649444154789C636468686060606062606060606000000BAA0104E73D139E0000000049454E44AE426082');
CREATE TABLE grants ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, effect TEXT NOT NULL, scope TEXT NOT NULL, target TEXT NOT NULL, note TEXT NOT NULL, author TEXT NOT NULL, created DOUBLE NOT NULL, profile TEXT, expires DOUBLE, undone DOUBLE );
INSERT INTO "grants" VALUES(1,'allow','site','museum.example','','the console at 127.0.0.1',1.79886211780805945394e+09,'teens',NULL,NULL);
CREATE TABLE requests ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, event_id INTEGER NOT NULL, created DOUBLE NOT NULL, message TEXT NOT NULL, answer TEXT NOT NULL, grant_id INTEGER, FOREIGN KEY(event_id) REFERENCES events (id) ON DELETE CASCADE );
INSERT INTO "requests" VALUES(1,1,1.79886211780182147029e+09,'for homework','pending',NULL);
CREATE TABLE sessions ( digest TEXT NOT NULL, created DOUBLE NOT NULL, seen DOUBLE NOT NULL, PRIMARY KEY (digest) );
CREATE TABLE settings ( name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (name) );
INSERT INTO "settings" VALUES('signing-key','0123456789abcdef');
INSERT INTO "settings" VALUES('password','$argon2id$v=19$m=8,t=1,p=1$M8nlOsv/n0l6uzZ2RtLbaQ$LLOHG4Q+6DP4Ds5lnJ4DC76pVrKFBgCSzmcteESp/gA');
CREATE TABLE tallies ( dimension TEXT NOT NULL, value TEXT NOT NULL, start BIGINT NOT NULL, total BIGINT NOT NULL, first_id BIGINT NOT NULL, last_id BIGINT NOT NULL, PRIMARY KEY (dimension, value, start) ) WITHOUT ROWID ;
INSERT INTO "tallies" VALUES('action','blocked',1798858800,1,1,1);
INSERT INTO "tallies" VALUES('action','blurred',1798858800,1,2,2);
INSERT INTO "tallies" VALUES('category','adult-picture',1798848000,1,2,2);
INSERT INTO "tallies" VALUES('category','adult-text',1798848000,1,1,1);
INSERT INTO "tallies" VALUES('profile','default',1798848000,2,1,2);
INSERT INTO "tallies" VALUES('site','blocked.example',1798848000,1,1,1);
INSERT INTO "tallies" VALUES('site','gallery.example',1798848000,1,2,2);
CREATE UNIQUE INDEX events_once ON events (time, nonce);
CREATE INDEX requests_by_event ON requests (event_id);
CREATE INDEX attempts_by_name ON attempts (name);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('events',2);
INSERT INTO "sqlite_sequence" VALUES('requests',1);
INSERT INTO "sqlite_sequence" VALUES('announcements',1);
INSERT INTO "sqlite_sequence" VALUES('grants',1);
CREATE VIRTUAL TABLE event_search_0 USING fts5(s, content='', tokenize='trigram case_sensitive 1', detail=none, columnsize=0);
INSERT INTO event_search_0 (rowid, s) SELECT id, search FROM events;
COMMIT;
