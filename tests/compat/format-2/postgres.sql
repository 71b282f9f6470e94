--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: billet_blobs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.billet_blobs (
    digest text NOT NULL,
    bytes bytea NOT NULL,
    used_at bigint NOT NULL
);


--
-- Name: billet_decisions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.billet_decisions (
    seq bigint NOT NULL,
    revision bigint NOT NULL,
    place bigint NOT NULL,
    at_ms bigint NOT NULL,
    workload text NOT NULL COLLATE pg_catalog."C",
    node text NOT NULL COLLATE pg_catalog."C",
    policy text NOT NULL,
    version bigint,
    body text NOT NULL
);


--
-- Name: billet_entries; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.billet_entries (
    revision bigint NOT NULL,
    body text NOT NULL
);


--
-- Name: billet_log; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.billet_log (
    format integer NOT NULL,
    head bigint NOT NULL,
    floor bigint NOT NULL,
    decisions bigint NOT NULL,
    term text NOT NULL
);


--
-- Name: billet_readings; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.billet_readings (
    seq bigint NOT NULL,
    body text NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: billet_readings_seq_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.billet_readings_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: billet_readings_seq_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.billet_readings_seq_seq OWNED BY public.billet_readings.seq;


--
-- Name: billet_servers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.billet_servers (
    url text NOT NULL,
    report text NOT NULL,
    seen_at timestamp with time zone NOT NULL
);


--
-- Name: billet_snapshot; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.billet_snapshot (
    revision bigint NOT NULL,
    body text NOT NULL
);


--
-- Name: billet_telemetry; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.billet_telemetry (
    id integer NOT NULL,
    body text NOT NULL
);


--
-- Name: billet_terms; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.billet_terms (
    id text NOT NULL,
    number bigint NOT NULL,
    url text NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    ended_at bigint
);


--
-- Name: billet_terms_number_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.billet_terms_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: billet_terms_number_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.billet_terms_number_seq OWNED BY public.billet_terms.number;


--
-- Name: billet_readings seq; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.billet_readings ALTER COLUMN seq SET DEFAULT nextval('public.billet_readings_seq_seq'::regclass);


--
-- Name: billet_terms number; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.billet_terms ALTER COLUMN number SET DEFAULT nextval('public.billet_terms_number_seq'::regclass);


--
-- Data for Name: billet_blobs; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.billet_blobs (digest, bytes, used_at) FROM stdin;
sha256:6a4f399dffa84d80ed8f078a43e4b312cc253c0537fa3c74688051e2f715a6b5	\\x0061736d0d0001000719014202014001076d6573736167657301000400036c6f6701000a1d01001862696c6c65743a706c7567696e2f686f737440312e302e300500078103014213017204046e616d65730776657273696f6e730b6465736372697074696f6e730d636f6e6669672d736368656d61730400086d616e696665737403000001707301720506696e70757473020d726561736f6e2d696e7075747302066c6f7765737475076869676865737475086d61792d7665746f7f04000573657475700300030170790172020676616c7565730205636f6465730504000574657874730300060170750172020676616c75657308076f6666736574730504000c6e756d6265722d6c697374730300090172020676616c75657302076f6666736574730504000a746578742d6c6973747303000b016b73017108066e756d6265720175000474657874010d000b6e756d6265722d6c69737401080009746578742d6c697374010200076e756d626572730108000574657874730107000c6e756d6265722d6c69737473010a000a746578742d6c69737473010c00040006636f6c756d6e03000e01700f01720204726f77737907636f6c756d6e731004000562617463680300110a1e01001962696c6c65743a706c7567696e2f747970657340312e302e30050101c0060061736d0100000001220660027f7f0060000060047f7f7f7f017f6000017f60027f7f017f60037f7f7f017f0220011862696c6c65743a706c7567696e2f686f737440312e302e30036c6f6700000309080101020103040505040401700001050401008004060e027f01418080c0000b7f0141000b07bc0107066d656d6f727902000c636162695f7265616c6c6f6300030b5f696e697469616c697a6500042362696c6c65743a706c7567696e2f73636f72657240312e302e3023646573637269626500052462696c6c65743a706c7567696e2f73636f72657240312e302e3023636f6e66696775726500062062696c6c65743a706c7567696e2f73636f72657240312e302e302373636f726500072262696c6c65743a706c7567696e2f73636f72657240312e302e30236578706c61696e00080ae701080d004180c000410428020010000b040010020b1100230041782300200341076a6a7124000b02000b040041000b050041c0000b5e01027f230141016a240141004100410820004103741003210402400340200320004f0d01200420034103746a440000000000004940390300200341016a21030c000b0b418080c000240041a401200436020041a801200036020041a0010b5301027f41004100410820004103741003210402400340200320004f0d01200420034103746a4100290300370300200341016a21030c000b0b418080c000240041a401200436020041a801200036020041a0010b0b7a050041000b2000200000070000000000000000000000000000000000000000000000000000000041c0000b2c0000000000000000800000000000000000000000000000000000000000000000000000000000594000000000004180010b080001000000000000004180020b00004180c0000b07666978747572650073046e616d65011b0400036c6f6701037361790207726563757273650305616c6c6f63023f030301030473697a6507040004726f77730107636f6c756d6e730303726f7704036f757408040004726f77730107636f6c756d6e730303726f7704036f7574070e02000468656170010563616c6c73002f0970726f647563657273010c70726f6365737365642d6279010d7769742d636f6d706f6e656e7407302e3235382e33016d0061736d0100000001060160027f7f000302010004050170010101071002013000000824696d706f72747301000a0d010b002000200141001100000b002f0970726f647563657273010c70726f6365737365642d6279010d7769742d636f6d706f6e656e7407302e3235382e33020401000100062504030001086d616e69666573740300010573657475700300010562617463680000010001300227020101036c6f6700000000011862696c6c65743a706c7567696e2f686f737440312e302e301201060c0100020102066d656d6f72790184010061736d0100000001090260027f7f006000000232030661637475616c01300000046d61696e0b5f696e697469616c697a650001047368696d0824696d706f72747301700101010801010907010041000b0100002f0970726f647563657273010c70726f6365737365642d6279010d7769742d636f6d706f6e656e7407302e3235382e33060801010000036c6f67080801010000020300000221020101013000010002030661637475616c1203046d61696e1202047368696d120007050140000002062901000001022362696c6c65743a706c7567696e2f73636f72657240312e302e3023646573637269626508090100000202030000050717026a0103017340010b636f6e6669672d6a736f6e730006063b02000001022462696c6c65743a706c7567696e2f73636f72657240312e302e3023636f6e666967757265000001020c636162695f7265616c6c6f63080b010000030303000404000707130370756a010801734001056261746368040009062601000001022062696c6c65743a706c7567696e2f73636f72657240312e302e302373636f7265080b010000050303000404000a07130370736a010b0173400105626174636804000c062801000001022262696c6c65743a706c7567696e2f73636f72657240312e302e30236578706c61696e080b010000060303000404000d0632040300010574657874730300010c6e756d6265722d6c697374730300010a746578742d6c6973747303000106636f6c756d6e0497070061736d0d000100072e017204046e616d65730776657273696f6e730b6465736372697074696f6e730d636f6e6669672d736368656d61730a1a010014696d706f72742d747970652d6d616e69666573740300000737027073720506696e70757473020d726561736f6e2d696e7075747302066c6f7765737475076869676865737475086d61792d7665746f7f0a17010011696d706f72742d747970652d7365747570030003071402707972020676616c7565730205636f646573050a17010011696d706f72742d747970652d7465787473030006071602707572020676616c75657308076f666673657473050a1e010018696d706f72742d747970652d6e756d6265722d6c6973747303000907140172020676616c75657302076f666673657473050a1c010016696d706f72742d747970652d746578742d6c6973747303000b0765026b737108066e756d6265720175000474657874010d000b6e756d6265722d6c69737401080009746578742d6c697374010200076e756d626572730108000574657874730107000c6e756d6265722d6c69737473010a000a746578742d6c69737473010c000a18010012696d706f72742d747970652d636f6c756d6e03000e071402700f720204726f77737907636f6c756d6e73100a31020011696d706f72742d747970652d62617463680300110015696d706f72742d747970652d6d616e696665737430030001070501400000130a30020014696d706f72742d66756e632d646573637269626501140012696d706f72742d747970652d7365747570300300040717026a0115017340010b636f6e6669672d6a736f6e7300160a31020015696d706f72742d66756e632d636f6e66696775726501170012696d706f72742d747970652d6261746368300300120711026a0108017340010562617463681800190a16010011696d706f72742d66756e632d73636f7265011a0711026a01020173400105626174636818001b0a18010013696d706f72742d66756e632d6578706c61696e011c0b220300086d616e696665737403010000057365747570030400000562617463680312000705014000001d0b10010008646573637269626501000101200717026a011e017340010b636f6e6669672d6a736f6e7300210b11010009636f6e66696775726501010101220711026a0108017340010562617463681f00230b0d01000573636f726501020101240711026a0102017340010562617463681f00250b0f0100076578706c61696e010301012605bb020100000e14696d706f72742d66756e632d6465736372696265010115696d706f72742d66756e632d636f6e666967757265010211696d706f72742d66756e632d73636f7265010313696d706f72742d66756e632d6578706c61696e010414696d706f72742d747970652d6d616e6966657374030211696d706f72742d747970652d7365747570030311696d706f72742d747970652d7465787473030e18696d706f72742d747970652d6e756d6265722d6c69737473030f16696d706f72742d747970652d746578742d6c69737473031012696d706f72742d747970652d636f6c756d6e031111696d706f72742d747970652d6261746368030415696d706f72742d747970652d6d616e696665737430030212696d706f72742d747970652d736574757030030312696d706f72742d747970652d62617463683003040b2001001a62696c6c65743a706c7567696e2f73636f72657240312e302e3005020000f6060e636f6d706f6e656e742d6e616d6501f0010000070025696e6469726563742d62696c6c65743a706c7567696e2f686f737440312e302e302d6c6f670125696e6469726563742d62696c6c65743a706c7567696e2f686f737440312e302e302d6c6f67022362696c6c65743a706c7567696e2f73636f72657240312e302e30236465736372696265032462696c6c65743a706c7567696e2f73636f72657240312e302e3023636f6e666967757265040c636162695f7265616c6c6f63052062696c6c65743a706c7567696e2f73636f72657240312e302e302373636f7265062262696c6c65743a706c7567696e2f73636f72657240312e302e30236578706c61696e010b00020100066d656d6f7279013900110300046d61696e01197769742d636f6d706f6e656e742d7368696d2d6d6f64756c6502137769742d636f6d706f6e656e742d6669787570014f001205001b7769742d636f6d706f6e656e742d7368696d2d696e7374616e6365011862696c6c65743a706c7567696e2f686f737440312e302e3002046d61696e030661637475616c04056669787570017d0504001862696c6c65743a706c7567696e2f686f737440312e302e30011962696c6c65743a706c7567696e2f747970657340312e302e30022862696c6c65743a706c7567696e2f73636f72657240312e302e302d7368696d2d696e7374616e6365031a62696c6c65743a706c7567696e2f73636f72657240312e302e30012c010500036c6f67010864657363726962650209636f6e666967757265030573636f726504076578706c61696e017e0309001b74792d62696c6c65743a706c7567696e2f686f737440312e302e30011c74792d62696c6c65743a706c7567696e2f747970657340312e302e3002086d616e696665737403057365747570040562617463680e0574657874730f0c6e756d6265722d6c69737473100a746578742d6c697374731106636f6c756d6e012d0401002962696c6c65743a706c7567696e2f73636f72657240312e302e302d7368696d2d636f6d706f6e656e74017d0504001862696c6c65743a706c7567696e2f686f737440312e302e30011962696c6c65743a706c7567696e2f747970657340312e302e30022862696c6c65743a706c7567696e2f73636f72657240312e302e302d7368696d2d696e7374616e6365031a62696c6c65743a706c7567696e2f73636f72657240312e302e30002f0970726f647563657273010c70726f6365737365642d6279010d7769742d636f6d706f6e656e7407302e3235382e33	26
\.


--
-- Data for Name: billet_decisions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.billet_decisions (seq, revision, place, at_ms, workload, node, policy, version, body) FROM stdin;
10	4	0	1798232435250	web	a1	default	1	{"revision":4,"at":"2026-12-25T21:00:35.25Z","by":"local","plugins":{"kept":"sha256:6a4f399dffa84d80ed8f078a43e4b312cc253c0537fa3c74688051e2f715a6b5"},"id":"4-0","policy":{"name":"default","digest":"sha256:8270d39b2546c363c5cc9205c3dfee75bd3fa7b34745a36cb16c5cdbbfe98715","version":1},"workload":"web","replica":0,"node":"a1","reason":"new replica","total":50.0,"feasible":2,"candidates":[{"node":"a1","total":50.0,"scores":[{"scorer":"kept","score":50.0,"weight":1.0,"points":50.0,"reason":"fixture"}]},{"node":"b1","total":50.0,"scores":[{"scorer":"kept","score":50.0,"weight":1.0,"points":50.0,"reason":"fixture"}]}],"rejected":[{"code":"ineligible","reason":"not eligible","count":1,"nodes":["b2"]}]}
11	4	1	1798232435250	web	a1	default	1	{"revision":4,"at":"2026-12-25T21:00:35.25Z","by":"local","plugins":{"kept":"sha256:6a4f399dffa84d80ed8f078a43e4b312cc253c0537fa3c74688051e2f715a6b5"},"id":"4-1","policy":{"name":"default","digest":"sha256:8270d39b2546c363c5cc9205c3dfee75bd3fa7b34745a36cb16c5cdbbfe98715","version":1},"workload":"web","replica":1,"node":"a1","reason":"new replica","total":50.0,"feasible":2,"candidates":[{"node":"a1","total":50.0,"scores":[{"scorer":"kept","score":50.0,"weight":1.0,"points":50.0,"reason":"fixture"}]},{"node":"b1","total":50.0,"scores":[{"scorer":"kept","score":50.0,"weight":1.0,"points":50.0,"reason":"fixture"}]}],"rejected":[{"code":"ineligible","reason":"not eligible","count":1,"nodes":["b2"]}]}
12	4	2	1798232435250	web	a1	default	1	{"revision":4,"at":"2026-12-25T21:00:35.25Z","by":"local","plugins":{"kept":"sha256:6a4f399dffa84d80ed8f078a43e4b312cc253c0537fa3c74688051e2f715a6b5"},"id":"4-2","policy":{"name":"default","digest":"sha256:8270d39b2546c363c5cc9205c3dfee75bd3fa7b34745a36cb16c5cdbbfe98715","version":1},"workload":"web","replica":2,"node":"a1","reason":"new replica","total":50.0,"feasible":2,"candidates":[{"node":"a1","total":50.0,"scores":[{"scorer":"kept","score":50.0,"weight":1.0,"points":50.0,"reason":"fixture"}]},{"node":"b1","total":50.0,"scores":[{"scorer":"kept","score":50.0,"weight":1.0,"points":50.0,"reason":"fixture"}]}],"rejected":[{"code":"ineligible","reason":"not eligible","count":1,"nodes":["b2"]}]}
13	5	0	1798232435260	model	a1	default	1	{"revision":5,"at":"2026-12-25T21:00:35.26Z","by":"local","plugins":{"kept":"sha256:6a4f399dffa84d80ed8f078a43e4b312cc253c0537fa3c74688051e2f715a6b5"},"id":"5-0","policy":{"name":"default","digest":"sha256:8270d39b2546c363c5cc9205c3dfee75bd3fa7b34745a36cb16c5cdbbfe98715","version":1},"workload":"model","replica":0,"node":"a1","reason":"new replica","total":50.0,"devices":{"gpu":[0]},"feasible":1,"candidates":[{"node":"a1","total":50.0,"scores":[{"scorer":"kept","score":50.0,"weight":1.0,"points":50.0,"reason":"fixture"}]}],"rejected":[{"code":"ineligible","reason":"not eligible","count":1,"nodes":["b2"]},{"code":"insufficient","reason":"not enough gpu","count":1,"nodes":["b1"]}]}
14	6	0	1798232435267	db	a1	default	1	{"revision":6,"at":"2026-12-25T21:00:35.267Z","by":"local","plugins":{"kept":"sha256:6a4f399dffa84d80ed8f078a43e4b312cc253c0537fa3c74688051e2f715a6b5"},"id":"6-0","policy":{"name":"default","digest":"sha256:8270d39b2546c363c5cc9205c3dfee75bd3fa7b34745a36cb16c5cdbbfe98715","version":1},"workload":"db","replica":0,"node":"a1","standby":"b1","reason":"new replica","total":50.0,"feasible":2,"candidates":[{"node":"a1","total":50.0,"scores":[{"scorer":"kept","score":50.0,"weight":1.0,"points":50.0,"reason":"fixture"}]},{"node":"b1","total":50.0,"scores":[{"scorer":"kept","score":50.0,"weight":1.0,"points":50.0,"reason":"fixture"}]}],"rejected":[{"code":"ineligible","reason":"not eligible","count":1,"nodes":["b2"]}]}
15	13	0	1798232435920	agent	a1	default	2	{"revision":13,"at":"2026-12-25T21:00:35.92Z","by":"local","plugins":{"kept":"sha256:6a4f399dffa84d80ed8f078a43e4b312cc253c0537fa3c74688051e2f715a6b5"},"id":"13-0","policy":{"name":"default","digest":"sha256:3c9c896464c74843d23d0feab7a76d0474ac526e114226e6f49b5bff006fa5d4","version":2},"workload":"agent","replica":0,"node":"a1","reason":"new replica","total":100.0,"feasible":2,"candidates":[{"node":"a1","total":100.0,"scores":[{"scorer":"kept","score":50.0,"weight":2.0,"points":100.0,"reason":"fixture"}]}],"rejected":[{"code":"ineligible","reason":"not eligible","count":1,"nodes":["b2"]}]}
16	13	1	1798232435920	agent	b1	default	2	{"revision":13,"at":"2026-12-25T21:00:35.92Z","by":"local","plugins":{"kept":"sha256:6a4f399dffa84d80ed8f078a43e4b312cc253c0537fa3c74688051e2f715a6b5"},"id":"13-1","policy":{"name":"default","digest":"sha256:3c9c896464c74843d23d0feab7a76d0474ac526e114226e6f49b5bff006fa5d4","version":2},"workload":"agent","replica":1,"node":"b1","reason":"new replica","total":100.0,"feasible":2,"candidates":[{"node":"b1","total":100.0,"scores":[{"scorer":"kept","score":50.0,"weight":2.0,"points":100.0,"reason":"fixture"}]}],"rejected":[{"code":"ineligible","reason":"not eligible","count":1,"nodes":["b2"]}]}
17	18	0	1798287594040	vm1	c1	preset:binpack	\N	{"revision":18,"at":"2026-12-26T12:19:54.04Z","by":"local","plugins":{"binpack":"sha256:9275ffb50f7b91b1dc33549b29d62965fba8169581647338a29c79025d73d662"},"id":"18-0","policy":{"name":"preset:binpack","digest":"sha256:8cc28b6c5435fbcef847b8749d53dedd1b672a205ab44db6ec60fbf7a121fad2"},"workload":"vm1","replica":0,"node":"c1","reason":"new replica","total":0.0,"feasible":2,"candidates":[{"node":"c1","total":0.0,"scores":[{"scorer":"binpack","score":0.0,"weight":1.0,"points":0.0,"reason":"no capacity declared"}]},{"node":"d1","total":0.0,"scores":[{"scorer":"binpack","score":0.0,"weight":1.0,"points":0.0,"reason":"no capacity declared"}]}],"rejected":[{"code":"ineligible","reason":"not eligible","count":1,"nodes":["b2"]},{"code":"constraint","reason":"needs version nomad:version >= 1.0","count":2,"nodes":["a1","b1"]}],"warnings":["vm1: podAffinity is not modelled"]}
18	21	0	1798287594107	vm1	d1	preset:binpack	\N	{"revision":21,"at":"2026-12-26T12:19:54.107Z","by":"billet","plugins":{"binpack":"sha256:9275ffb50f7b91b1dc33549b29d62965fba8169581647338a29c79025d73d662"},"id":"21-0","policy":{"name":"preset:binpack","digest":"sha256:8cc28b6c5435fbcef847b8749d53dedd1b672a205ab44db6ec60fbf7a121fad2"},"workload":"vm1","replica":0,"node":"d1","reason":"moves off c1: its node is draining","migrating_from":"c1","total":0.0,"feasible":1,"candidates":[{"node":"d1","total":0.0,"scores":[{"scorer":"binpack","score":0.0,"weight":1.0,"points":0.0,"reason":"no capacity declared"}]}],"rejected":[{"code":"draining","reason":"draining","count":1,"nodes":["c1"]},{"code":"ineligible","reason":"not eligible","count":1,"nodes":["b2"]},{"code":"constraint","reason":"needs version nomad:version >= 1.0","count":2,"nodes":["a1","b1"]}],"warnings":["vm1: podAffinity is not modelled"]}
19	28	0	1798287594868	vm2	c2	preset:binpack	\N	{"revision":28,"at":"2026-12-26T12:19:54.868Z","by":"local","plugins":{"binpack":"sha256:9275ffb50f7b91b1dc33549b29d62965fba8169581647338a29c79025d73d662"},"id":"28-0","policy":{"name":"preset:binpack","digest":"sha256:8cc28b6c5435fbcef847b8749d53dedd1b672a205ab44db6ec60fbf7a121fad2"},"workload":"vm2","replica":0,"node":"c2","reason":"new replica","total":0.0,"feasible":2,"candidates":[{"node":"c2","total":0.0,"scores":[{"scorer":"binpack","score":0.0,"weight":1.0,"points":0.0,"reason":"no capacity declared"}]},{"node":"d2","total":0.0,"scores":[{"scorer":"binpack","score":0.0,"weight":1.0,"points":0.0,"reason":"no capacity declared"}]}],"rejected":[{"code":"draining","reason":"draining","count":1,"nodes":["c1"]},{"code":"ineligible","reason":"not eligible","count":1,"nodes":["b2"]},{"code":"constraint","reason":"needs version nomad:version >= 1.0","count":2,"nodes":["a1","b1"]},{"code":"insufficient","reason":"not enough slots2","count":1,"nodes":["d1"]}],"warnings":["vm2: podAffinity is not modelled"]}
20	31	0	1798287594922	vm2	d2	preset:binpack	\N	{"revision":31,"at":"2026-12-26T12:19:54.922Z","by":"billet","plugins":{"binpack":"sha256:9275ffb50f7b91b1dc33549b29d62965fba8169581647338a29c79025d73d662"},"id":"31-0","policy":{"name":"preset:binpack","digest":"sha256:8cc28b6c5435fbcef847b8749d53dedd1b672a205ab44db6ec60fbf7a121fad2"},"workload":"vm2","replica":0,"node":"d2","reason":"moves off c2: its node is draining","migrating_from":"c2","total":0.0,"feasible":1,"candidates":[{"node":"d2","total":0.0,"scores":[{"scorer":"binpack","score":0.0,"weight":1.0,"points":0.0,"reason":"no capacity declared"}]}],"rejected":[{"code":"draining","reason":"draining","count":2,"nodes":["c1","c2"]},{"code":"ineligible","reason":"not eligible","count":1,"nodes":["b2"]},{"code":"constraint","reason":"needs version nomad:version >= 1.0","count":2,"nodes":["a1","b1"]},{"code":"insufficient","reason":"not enough slots2","count":1,"nodes":["d1"]}],"warnings":["vm2: podAffinity is not modelled"]}
\.


--
-- Data for Name: billet_entries; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.billet_entries (revision, body) FROM stdin;
27	{"revision":27,"at":"2026-12-26T12:19:54.839Z","by":"local","changes":[{"put_node":{"name":"c2","capacity":{"slots2":4},"labels":{"version":"1.2.0"},"taints":[{"key":"sla","value":"950","effect":"NoSchedule"}]}},{"put_node":{"name":"d2","capacity":{"slots2":4},"labels":{"version":"1.2.0"},"taints":[{"key":"sla","value":"950","effect":"NoSchedule"}]}}]}
28	{"revision":28,"at":"2026-12-26T12:19:54.868Z","by":"local","changes":[{"put_workload":{"name":"vm2","preempts":false,"requests":{"slots2":1},"constraints":[{"attribute":"version","operator":"nomad:version","value":">= 1.0"}],"tolerations":[{"key":"sla","operator":"Gt","value":"900"}],"ignored_during_execution":true,"scale_down":"balanced","on_resize":"migrate","policy":"binpack","unmodelled":["podAffinity"],"submitted_at":"2026-12-26T12:19:54.868Z"}},{"allocate":{"workload":"vm2","replica":0,"node":"c2","placed_at":"2026-12-26T12:19:54.868Z"}}]}
29	{"revision":29,"at":"2026-12-26T12:19:54.891Z","by":"local","changes":[{"put_workload":{"name":"vm2","preempts":false,"requests":{"slots2":2},"constraints":[{"attribute":"version","operator":"nomad:version","value":">= 1.0"}],"tolerations":[{"key":"sla","operator":"Gt","value":"900"}],"ignored_during_execution":true,"scale_down":"balanced","on_resize":"migrate","policy":"binpack","unmodelled":["podAffinity"]}},{"resize":{"workload":"vm2","replica":0,"node":"c2"}}]}
30	{"revision":30,"at":"2026-12-26T12:19:54.92Z","by":"local","changes":[{"put_node":{"name":"c2","capacity":{"slots2":4},"labels":{"version":"1.2.0"},"taints":[{"key":"sla","value":"950","effect":"NoSchedule"}],"status":"draining","status_since":"2026-12-26T12:19:54.92Z"}}]}
31	{"revision":31,"at":"2026-12-26T12:19:54.922Z","by":"billet","changes":[{"move":{"workload":"vm2","replica":0,"from":"c2","to":"d2","reason":"its node is draining"}}]}
32	{"revision":32,"at":"2026-12-26T12:19:55.453Z","by":"local","changes":[{"put_workload":{"name":"vm2","preempts":false,"requests":{"slots2":9},"constraints":[{"attribute":"version","operator":"nomad:version","value":">= 1.0"}],"tolerations":[{"key":"sla","operator":"Gt","value":"900"}],"ignored_during_execution":true,"scale_down":"balanced","on_resize":"migrate","policy":"binpack","unmodelled":["podAffinity"]}}]}
33	{"revision":33,"at":"2026-12-26T12:19:55.49Z","by":"local","changes":[{"learn":{"class":"vm2","node":"d2","success":false}},{"end_move":{"workload":"vm2","replica":0,"success":false,"leaves":"d2","reason":"its move failed"}}]}
34	{"revision":34,"at":"2026-12-26T12:19:55.518Z","by":"local","changes":[{"put_workload":{"name":"nominee2","requests":{"slots2":9},"nominated_node":"d2","submitted_at":"2026-12-26T12:19:55.518Z"}}]}
35	{"revision":35,"at":"2026-12-26T12:19:55.544Z","by":"local","changes":[{"put_workload":{"name":"old-pod2","source":"pods2","terminating":true}},{"allocate":{"workload":"old-pod2","replica":0,"node":"d2"}}]}
36	{"revision":36,"at":"2026-12-26T12:19:55.562Z","by":"local","changes":[{"set_paused":true}]}
\.


--
-- Data for Name: billet_log; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.billet_log (format, head, floor, decisions, term) FROM stdin;
2	36	26	20	53a0d1abbb0e4f05066aeb8d72488874
\.


--
-- Data for Name: billet_readings; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.billet_readings (seq, body, at) FROM stdin;
2	[{"selector":{"zone":"a"},"metrics":{"carbon":5.0},"at":"2026-12-25T21:00:35.93Z"}]	2026-12-26 12:19:54.862499+00
\.


--
-- Data for Name: billet_servers; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.billet_servers (url, report, seen_at) FROM stdin;
\.


--
-- Data for Name: billet_snapshot; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.billet_snapshot (revision, body) FROM stdin;
26	{"revision":26,"has_had_a_fleet":true,"paused":false,"silenced":{},"queue":{"objective":"balance","moves":[],"dropped":null},"fleet":{"nodes":[{"name":"a1","capacity":{"cpu":16,"disk":"1Ti","memory":"64Gi"},"reserved":{"memory":"2Gi"},"overcommit":{"cpu":2},"devices":{"gpu":2},"labels":{"zone":"a"},"sets":{"images":["web"]},"metrics":{"carbon":5.0,"temp":61.0},"metrics_at":{"carbon":"2026-12-25T21:00:35.93Z","temp":"2026-12-25T21:00:35.232Z"}},{"name":"b1","capacity":{"cpu":8,"disk":"1Ti","memory":"32Gi"},"labels":{"zone":"b"},"taints":[{"key":"t","effect":"PreferNoSchedule"}],"power":{"idle":60.0,"full":300.0}},{"name":"b2","capacity":{"cpu":8},"labels":{"zone":"b"},"eligible":false},{"name":"c1","capacity":{"slots1":4},"labels":{"version":"1.2.0"},"taints":[{"key":"sla","value":"950","effect":"NoSchedule"}],"status":"draining","status_since":"2026-12-26T12:19:54.1Z"},{"name":"d1","capacity":{"slots1":4},"labels":{"version":"1.2.0"},"taints":[{"key":"sla","value":"950","effect":"NoSchedule"}]}],"links":[{"between":["a1","b1"],"rtt_ms":2.5}],"profiles":[{"workload":"web","node":"a1","thermal":40.0,"instability":0.0,"performance":1.0}],"experience":[{"node":"a1","at":"2026-12-25T21:00:00Z","excess":{"failures":{"samples":1.0,"sum":1.0}}},{"node":"d1","at":"2026-12-26T12:19:00Z","excess":{"failures":{"samples":1.0,"sum":1.0}}},{"workload":"vm1","node":"d1","at":"2026-12-26T12:19:00Z","seen":{"failures":{"samples":1.0,"sum":1.0}},"excess":{"failures":{"samples":1.0,"sum":1.0}}},{"workload":"web","node":"a1","at":"2026-12-25T21:00:00Z","seen":{"failures":{"samples":1.0,"sum":1.0}},"excess":{"failures":{"samples":1.0,"sum":1.0}}}],"workloads":[{"name":"agent","kind":"system","submitted_at":"2026-12-25T21:00:35.92Z"},{"name":"db","requests":{"disk":"100Gi","memory":"4Gi"},"standby":{"holds":["disk"],"reserves":["memory"]},"submitted_at":"2026-12-25T21:00:35.267Z"},{"name":"huge","priority":10,"requests":{"cpu":100},"submitted_at":"2026-12-25T21:00:35.274Z","waiting_since":"2026-12-25T21:00:35.274Z"},{"name":"model","requests":{"gpu":0.5},"shared":{"name":"llm","requests":{"memory":"14Gi"}},"duration":"2h","submitted_at":"2026-12-25T21:00:35.26Z"},{"name":"nominee1","requests":{"slots1":9},"nominated_node":"d1","submitted_at":"2026-12-26T12:19:54.698Z","waiting_since":"2026-12-26T12:19:54.698Z"},{"name":"old-pod1","source":"pods1","terminating":true},{"name":"theirs","requests":{"cpu":1},"source":"nomad"},{"name":"vm1","preempts":false,"requests":{"slots1":9},"constraints":[{"attribute":"version","operator":"nomad:version","value":">= 1.0"}],"tolerations":[{"key":"sla","operator":"Gt","value":"900"}],"ignored_during_execution":true,"scale_down":"balanced","on_resize":"migrate","policy":"binpack","unmodelled":["podAffinity"],"submitted_at":"2026-12-26T12:19:54.04Z"},{"name":"web","job":"shop","count":2,"requests":{"cpu":0.5,"memory":"1Gi"},"labels":{"team":"é"},"constraints":[{"attribute":"zone","operator":"in","value":["a","b"]}],"affinities":[{"attribute":"zone","operator":"=","value":"a","weight":20.0}],"spread":[{"attribute":"zone"}],"ttl":"8333d8h","submitted_at":"2026-12-25T21:00:35.25Z"}],"allocations":[{"workload":"agent","replica":0,"node":"a1","placed_at":"2026-12-25T21:00:35.92Z","placed_by":"default@2"},{"workload":"agent","replica":1,"node":"b1","placed_at":"2026-12-25T21:00:35.92Z","placed_by":"default@2"},{"workload":"db","replica":0,"node":"a1","standby":"b1","placed_at":"2026-12-25T21:00:35.267Z","placed_by":"default@1"},{"workload":"model","replica":0,"node":"a1","devices":{"gpu":[0]},"placed_at":"2026-12-25T21:00:35.26Z","placed_by":"default@1"},{"workload":"old-pod1","replica":0,"node":"d1"},{"workload":"theirs","replica":0,"node":"b1"},{"workload":"vm1","replica":0,"node":"c1","size":{"requests":{"slots1":2}},"failed_moves":{"at":"2026-12-26T12:19:54.67Z","to":["d1"]}},{"workload":"web","replica":0,"node":"a1","placed_at":"2026-12-25T21:00:35.25Z","placed_by":"default@1"},{"workload":"web","replica":1,"node":"a1","placed_at":"2026-12-25T21:00:35.25Z","placed_by":"default@1"}]},"nodes":{"a1":2,"b1":2,"b2":2,"c1":20,"d1":17},"workloads":{"agent":{"revision":13},"db":{"revision":6},"huge":{"revision":7},"model":{"revision":5},"nominee1":{"revision":24},"old-pod1":{"revision":25},"theirs":{"revision":8},"vm1":{"revision":22},"web":{"revision":12,"expires_at":"2049-10-19T05:00:35.912Z"}},"plugins":[[3,{"name":"kept","digest":"sha256:6a4f399dffa84d80ed8f078a43e4b312cc253c0537fa3c74688051e2f715a6b5","bytes":4296,"version":"","description":"","config_schema":"","at":"2026-12-25T21:00:35.244Z","by":"local"}]],"policies":{"default":{"versions":[{"version":1,"how":"configured","previous":null,"digest":"sha256:8270d39b2546c363c5cc9205c3dfee75bd3fa7b34745a36cb16c5cdbbfe98715","policy":{"max_metric_age":{},"scorers":[{"plugin":"kept","weight":1.0,"config":{},"unknown":"worst"}]},"plugins":{"kept":"sha256:6a4f399dffa84d80ed8f078a43e4b312cc253c0537fa3c74688051e2f715a6b5"},"at":"2026-12-25T21:00:35.227Z","by":"p.yaml"},{"version":2,"how":"applied","previous":1,"digest":"sha256:3c9c896464c74843d23d0feab7a76d0474ac526e114226e6f49b5bff006fa5d4","policy":{"max_metric_age":{"default":"10m"},"scorers":[{"plugin":"kept","weight":2.0,"config":{},"unknown":"exclude"}]},"plugins":{"kept":"sha256:6a4f399dffa84d80ed8f078a43e4b312cc253c0537fa3c74688051e2f715a6b5"},"at":"2026-12-25T21:00:35.902Z","by":"local"}],"shadow":{"digest":"sha256:d6ae1c7fd4d797c01cbf1b366b65e639a6ac1e6b3f4c0a873148a5a227d98583","policy":{"max_metric_age":{},"scorers":[{"plugin":"kept","weight":3.0,"config":{},"unknown":"worst"}]},"plugins":{"kept":"sha256:6a4f399dffa84d80ed8f078a43e4b312cc253c0537fa3c74688051e2f715a6b5"},"at":"2026-12-25T21:00:35.908Z","by":"local"},"fingerprint":"sha256:8270d39b2546c363c5cc9205c3dfee75bd3fa7b34745a36cb16c5cdbbfe98715"}}}
\.


--
-- Data for Name: billet_telemetry; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.billet_telemetry (id, body) FROM stdin;
0	[{"selector":{"zone":"a"},"metrics":{"carbon":5.0},"at":"2026-12-25T21:00:35.93Z"},{"node":"a1","metrics":{"carbon":5.0},"at":"2026-12-25T21:00:35.93Z"},{"node":"a1","metrics":{"temp":61.0},"at":"2026-12-25T21:00:35.232Z"}]
\.


--
-- Data for Name: billet_terms; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.billet_terms (id, number, url, expires_at, ended_at) FROM stdin;
34401923ddfb66545f4a25284cb7e627	1		2026-12-26 12:19:53.212763+00	0
53a0d1abbb0e4f05066aeb8d72488874	2	http://127.0.0.1:39725	2026-12-26 12:19:58.657388+00	\N
\.


--
-- Name: billet_readings_seq_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.billet_readings_seq_seq', 2, true);


--
-- Name: billet_terms_number_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.billet_terms_number_seq', 2, true);


--
-- Name: billet_blobs billet_blobs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.billet_blobs
    ADD CONSTRAINT billet_blobs_pkey PRIMARY KEY (digest);


--
-- Name: billet_decisions billet_decisions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.billet_decisions
    ADD CONSTRAINT billet_decisions_pkey PRIMARY KEY (seq);


--
-- Name: billet_entries billet_entries_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.billet_entries
    ADD CONSTRAINT billet_entries_pkey PRIMARY KEY (revision);


--
-- Name: billet_readings billet_readings_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.billet_readings
    ADD CONSTRAINT billet_readings_pkey PRIMARY KEY (seq);


--
-- Name: billet_servers billet_servers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.billet_servers
    ADD CONSTRAINT billet_servers_pkey PRIMARY KEY (url);


--
-- Name: billet_snapshot billet_snapshot_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.billet_snapshot
    ADD CONSTRAINT billet_snapshot_pkey PRIMARY KEY (revision);


--
-- Name: billet_telemetry billet_telemetry_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.billet_telemetry
    ADD CONSTRAINT billet_telemetry_pkey PRIMARY KEY (id);


--
-- Name: billet_terms billet_terms_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.billet_terms
    ADD CONSTRAINT billet_terms_pkey PRIMARY KEY (id);


--
-- Name: billet_decisions_by_id; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX billet_decisions_by_id ON public.billet_decisions USING btree (revision, place);


--
-- Name: billet_decisions_by_node; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX billet_decisions_by_node ON public.billet_decisions USING btree (node, revision, place);


--
-- Name: billet_decisions_by_workload; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX billet_decisions_by_workload ON public.billet_decisions USING btree (workload, revision, place);


--
-- PostgreSQL database dump complete
--


