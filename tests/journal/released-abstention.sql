BEGIN TRANSACTION;
CREATE TABLE bactrian_events (
	run_id TEXT NOT NULL, 
	sequence INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	time TEXT NOT NULL, 
	details TEXT NOT NULL, 
	values_hash TEXT NOT NULL, 
	hash TEXT NOT NULL, 
	payload TEXT NOT NULL, 
	PRIMARY KEY (run_id, sequence)
);
INSERT INTO "bactrian_events" VALUES('978dd52ca7d3f702',1,'run','','2026-12-26T09:14:57.097837+00:00','{"format": 1, "role": null, "granted": ["confirm", "delegate"], "tools": {"confirm": "9f25b6a388115b06"}, "policy": "8dc9bb94cc01b3d62f1dcb4d9c26091b60737e7d091f4812d190e27dd28a3a1c", "parent": null}','be608209672eedc7a22e0150485e18155d3563e2013a06e395963f52bb72697f','9a5bec475054d99e354ba3ecc551156af6e56c970c5807508bd98f650bd7de59','["cafaa51ba65c0b3a8c9de780c39e83c2",{"user":null,"request":null,"plan":"try:\n    names = extract(''Who is coming?'', ''Nobody yet'', list[str])\nexcept NotEnoughInformation:\n    names = ''abstained''\nconfirm(str(names))\nprint(names)","inputs":null}]');
INSERT INTO "bactrian_events" VALUES('978dd52ca7d3f702',2,'plan','1','2026-12-26T09:14:57.116483+00:00','{"ok": true, "needs_review": false, "source": "try:\n    names = extract(''Who is coming?'', ''Nobody yet'', list[str])\nexcept NotEnoughInformation:\n    names = ''abstained''\nconfirm(str(names))\nprint(names)"}','35874e8e28d9446b3fdb0c3196769d29edb811c8cc529fe0fe9e784d25e53af8','9abe8d5a310a900d3ec46f48e00a26a9c5a30233cd2a7888c104d73400ed1fcd','["f7802b89dd61dac504000e35d88588d0",{"source":"try:\n    names = extract(''Who is coming?'', ''Nobody yet'', list[str])\nexcept NotEnoughInformation:\n    names = ''abstained''\nconfirm(str(names))\nprint(names)","error":null,"cache_key":null}]');
INSERT INTO "bactrian_events" VALUES('978dd52ca7d3f702',3,'decision','1.1','2026-12-26T09:14:57.122551+00:00','{"verdict": "allow", "rule": null, "because": null, "blind": "`extract` is allowed: no rule restricts it", "tool": "extract", "line": 2}','a2c5c11860cb25da0df9725e540c1f6dc16965507a561d6f275d19a98a931e57','26657b2ef7f20950cc4883fa29bac3304212f794bb1ad3886e68a23808879b9b','["d862a60208fdf3af8cd82f2a2958fe3d",{"clause":null,"explanation":"`extract` is allowed: no rule restricts it","arguments":{"instruction":"Who is coming?","data":"Nobody yet"},"facts":{},"argument_labels":{"instruction":{},"data":{}},"context_label":{},"result_labels":{}}]');
INSERT INTO "bactrian_events" VALUES('978dd52ca7d3f702',4,'model','','2026-12-26T09:14:57.125727+00:00','{"model": "scripted quarantine", "input_tokens": 0, "output_tokens": 0, "cost": 0.0, "seconds": 4.036600012113922e-05}','d7a93d4bc80d31a4bca5d52b4aad12a8cca1728e6d2de3baae8a081f60a11d08','ee43b9f5bb168ca44f282a01204927a744df35e04db278df1d9a3a2030db7d05','["8b62220b7c463320f289023d1195bed9",{}]');
INSERT INTO "bactrian_events" VALUES('978dd52ca7d3f702',5,'result','1.1','2026-12-26T09:14:57.128035+00:00','{"tool": "extract", "outcome": "failed", "elapsed": 0.022701454000070953}','f72a7ca3a6ffce0e91ed849da375f90f067ee1c15967d1f71e4a81768e08d3b8','27e3fcca6265d8a286236f8445c2e128e379777a9cbd050723f1f4abbb1f861b','["08eabdb51e5f2bd09569b8662df301ac",{"error":"NotEnoughInformation","arguments":["the model found no answer in the data"]}]');
INSERT INTO "bactrian_events" VALUES('978dd52ca7d3f702',6,'decision','1.2','2026-12-26T09:14:57.130463+00:00','{"verdict": "ask", "rule": {"text": "ask confirm", "file": null, "line": 1}, "because": null, "blind": "`confirm` needs approval under `ask confirm` (line 1)", "tool": "confirm", "line": 5}','cbc3ee40bb5918109c2ab32d619462b57d70a3d5b70f9a0f4886ca481b88aac7','346c47a6f91958cc212882dcd1e34643b51784185144adf3b1fa6607dfbbe683','["2b15e321cf1917464f10c8ef946f0f17",{"clause":null,"explanation":"`confirm` needs approval under `ask confirm` (line 1)","arguments":{"text":"abstained"},"facts":{},"argument_labels":{"text":{}},"context_label":{},"result_labels":{"1.1":{}}}]');
INSERT INTO "bactrian_events" VALUES('978dd52ca7d3f702',7,'ask','1.2','2026-12-26T09:14:57.132355+00:00','{"tool": "confirm", "line": 5, "in_doubt": false, "expires": "2027-01-25T09:14:57.132270+00:00"}','4894ed9e5f79a3aa0e9a3a6f59ea1bb8b816b3bc3bf39cec9c94ccfea95e4519','2a0e8f6bd3ba55ab1a359830b679a57bff74ae9e96be78c64969156a284e88c4','["c4092417867c0ef104668314b6c862a8",{"arguments":{"text":"abstained"},"reason":"`confirm` needs approval under `ask confirm` (line 1)"}]');
INSERT INTO "bactrian_events" VALUES('978dd52ca7d3f702',8,'pause','','2026-12-26T09:14:57.134615+00:00','{"status": "paused", "seconds": 0.029204669000137073, "tool_calls": 0, "replayable": false}','473558dcfe1327c2c226ad24e4ad875e61c418e8531849d9cc6e18b234349d88','0cdd4617526ae3689eb58b15354ce7684177a2e74d120af9b89d00d3a743e166','["f2b2f4aa60c10fe6df4156521227f154",{"texts":[],"text_labels":[],"labels":[{"origins":[],"readers":null,"tags":[]}],"output_label":{},"error":null,"plan":"try:\n    names = extract(''Who is coming?'', ''Nobody yet'', list[str])\nexcept NotEnoughInformation:\n    names = ''abstained''\nconfirm(str(names))\nprint(names)","result_labels":{}}]');
CREATE TABLE bactrian_plans (
	"key" TEXT NOT NULL, 
	source TEXT NOT NULL, 
	created TEXT NOT NULL, 
	PRIMARY KEY ("key")
);
CREATE TABLE bactrian_runs (
	id TEXT NOT NULL, 
	status TEXT NOT NULL, 
	conversation TEXT, 
	created TEXT NOT NULL, 
	updated TEXT NOT NULL, 
	length INTEGER NOT NULL, 
	head TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	lease DOUBLE NOT NULL, 
	cancelled BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "bactrian_runs" VALUES('978dd52ca7d3f702','paused',NULL,'2026-12-26T09:14:57.097837+00:00','2026-12-26T09:14:57.134615+00:00',8,'0cdd4617526ae3689eb58b15354ce7684177a2e74d120af9b89d00d3a743e166','',1.79827652713649964334e+09,0);
CREATE TABLE bactrian_version (
	version INTEGER NOT NULL
);
INSERT INTO "bactrian_version" VALUES(1);
CREATE INDEX ix_bactrian_runs_conversation ON bactrian_runs (conversation);
CREATE INDEX ix_bactrian_runs_updated ON bactrian_runs (updated);
COMMIT;
