//! Feeds frames to the verdict function and, as root, also to the shipped object in the kernel.
//! Any difference between the two fails the test.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::time::Duration;

use aya::programs::{TestRun, TestRunOptions};
use caps::Capability::{CAP_BPF, CAP_NET_ADMIN, CAP_PERFMON};
use iosor::xdp::{Program, XdpLimits, XdpSettings};
use iosor_common::Reason;
use iosor_tests::namespace::{GATEWAY_V4, GATEWAY_V6, Namespace, PORT};
use serde_json::{Value, from_value, json};
use socket2::{Domain, Socket, Type};

use crate::frames::{CONNECTED_PORT, Packet};
use crate::model::Model;

pub const STRANGER: &str = "198.51.100.1";
pub const STRANGER_V6: &str = "2001:db8:1::1";
pub const PROVIDER: &str = "203.0.113.1";
pub const PROVIDER_V6: &str = "2001:db8:2::1";
pub const BULK: &str = "203.0.113.129";
pub const DENIED: &str = "203.0.113.77";
/// Each has a connection open.
pub const SENDERS: [&str; 6] = [STRANGER, STRANGER_V6, PROVIDER, PROVIDER_V6, BULK, DENIED];
pub const NONESSENTIAL_PORT: u16 = 9100;

const XDP_DROP: u32 = 1;
const XDP_PASS: u32 = 2;

pub fn settings() -> XdpSettings {
    from_value(json!({
        "provider_ranges": ["203.0.113.0/25", "2001:db8:2::/48"],
        "bulk_ranges": ["203.0.113.128/25"],
        "denied_ranges": ["203.0.113.77/32"],
        "nonessential_ports": [NONESSENTIAL_PORT],
    }))
    .unwrap()
}

pub struct Rig {
    pub model: Model,
    pub kernel: Option<Kernel>,
}

pub struct Kernel {
    pub program: Program,
    namespace: Namespace,
    _sockets: Vec<Socket>,
}

impl Rig {
    pub fn new(settings: XdpSettings, with_kernel: bool) -> Self {
        let mut model = Model::default();
        model.settings = settings;
        model.policy.fixed_clock_ns = 1;
        model.connected =
            SENDERS.map(|sender| SocketAddr::new(sender.parse().unwrap(), CONNECTED_PORT)).into();
        let kernel = with_kernel.then(|| Kernel::new(&model).unwrap());
        let mut rig = Self { model, kernel };
        rig.limit(json!({}));
        rig
    }

    /// The defaults, with these changes.
    pub fn limit(&mut self, changes: Value) {
        let (old, limits) = (self.model.policy, from_value::<XdpLimits>(changes).unwrap());
        self.model.policy = limits.policy(PORT, self.model.settings.syn_only);
        self.model.policy.fixed_clock_ns = old.fixed_clock_ns;
        self.model.policy.shed_until_ns = old.shed_until_ns;
        self.publish();
    }

    pub fn wait(&mut self, time: Duration) {
        self.model.policy.fixed_clock_ns = self.after(time);
        self.publish();
    }

    pub fn shed(&mut self, lease: Duration) {
        self.model.policy.shed_until_ns = self.after(lease);
        self.publish();
    }

    pub fn learn(&mut self, peer: &str, lifetime: Duration) {
        let (peer, until_ns) = (peer.parse::<IpAddr>().unwrap(), self.after(lifetime));
        self.model.learned.insert(peer.into(), until_ns);
        if let Some(kernel) = &self.kernel {
            kernel.program.learn(peer, until_ns).unwrap();
        }
    }

    fn after(&self, time: Duration) -> u64 {
        self.model.policy.fixed_clock_ns + time.as_nanos() as u64
    }

    fn publish(&self) {
        if let Some(kernel) = &self.kernel {
            kernel.program.set_policy(&self.model.policy).unwrap();
        }
    }

    pub fn send(&mut self, packet: &Packet) -> Reason {
        self.send_bytes(&packet.bytes())
    }

    pub fn send_bytes(&mut self, frame: &[u8]) -> Reason {
        let reason = self.model.decide(frame);
        let Some(kernel) = &self.kernel else { return reason };
        let observed = reason.drops() && self.model.policy.observe_only != 0;
        let mut count = kernel.program.count(reason).unwrap();
        *if observed { &mut count.observed } else { &mut count.enforced } += 1;

        let passed = kernel.namespace.enter(|| kernel.passes(frame));
        assert_eq!(kernel.program.count(reason).unwrap(), count, "not {reason:?}: {frame:02x?}");
        assert_eq!(passed, observed || !reason.drops(), "{reason:?}: {frame:02x?}");
        reason
    }

    /// Repeats `packet` until it is dropped: how many passed, and why that one did not.
    pub fn exhaust(&mut self, packet: &Packet) -> (u32, Reason) {
        let frame = packet.bytes();
        let mut verdicts = (0..20_000).map(|passed| (passed, self.send_bytes(&frame)));
        verdicts.find(|(_, reason)| reason.drops()).expect("nothing was dropped")
    }
}

impl Kernel {
    fn new(model: &Model) -> anyhow::Result<Self> {
        let settings = model.settings.clone();
        let load = move || {
            let documented = [CAP_BPF, CAP_NET_ADMIN, CAP_PERFMON].into();
            caps::set(None, caps::CapSet::Effective, &documented)?;
            Program::load(&settings, &[])
        };
        let program = std::thread::spawn(load).join().unwrap()?;

        // A test run looks for sockets in the caller's namespace.
        let namespace = Namespace::new()?;
        namespace.ip("route add local 0.0.0.0/0 dev lo")?;
        namespace.ip("route add local ::/0 dev lo")?;
        namespace.sysctl("ipv6/ip_nonlocal_bind", "1")?;
        let sockets = namespace.enter(|| open_sockets(&model.connected))?;
        Ok(Self { program, namespace, _sockets: sockets })
    }

    pub fn passes(&self, frame: &[u8]) -> bool {
        let options = TestRunOptions { data_in: Some(frame), ..TestRunOptions::new() };
        match self.program.xdp().test_run(options).unwrap().return_value {
            XDP_PASS => true,
            XDP_DROP => false,
            other => panic!("the program returned {other}"),
        }
    }
}

fn open_sockets(senders: &[SocketAddr]) -> std::io::Result<Vec<Socket>> {
    let mut sockets = Vec::new();
    for gateway in [SocketAddr::from((GATEWAY_V4, PORT)), (GATEWAY_V6, PORT).into()] {
        sockets.push(TcpListener::bind(gateway)?.into());
        for sender in senders.iter().filter(|sender| sender.is_ipv4() == gateway.is_ipv4()) {
            let socket = Socket::new(Domain::for_address(gateway), Type::STREAM, None)?;
            socket.bind(&(*sender).into())?;
            socket.connect(&gateway.into())?;
            sockets.push(socket);
        }
    }
    Ok(sockets)
}
