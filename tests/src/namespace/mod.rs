//! A private network for the XDP guard: two namespaces joined by a veth pair, with no route out.
//!
//! The namespaces have no names, so they vanish with the last thread, socket or process in them,
//! even if the test is killed. All of this needs root.

mod baseline;
mod flood;
mod traffic;

use std::fs::{self, File};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsRawFd;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, setns, unshare};
use tokio::net::{TcpSocket, TcpStream};

pub use self::baseline::Baseline;
pub use self::flood::{Flood, FloodCost};
pub use self::traffic::{Caller, Signer, Webhook};

/// The gateway's end of the pair.
pub const INTERFACE: &str = "gate";
pub const PORT: u16 = 8080;
pub const GATEWAY_V4: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
pub const GATEWAY_V6: Ipv6Addr = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1);
/// The address that outside sockets have unless they choose another.
pub const PROVIDER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);

const OUTSIDE_INTERFACE: &str = "world";
const GATEWAY_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
const OWN_NAMESPACE: &str = "/proc/thread-self/ns/net";

pub struct Namespace(File);

impl Namespace {
    /// A new one, with only its loopback interface.
    pub fn new() -> Result<Self> {
        let create = || {
            unshare(CloneFlags::CLONE_NEWNET).context("a network namespace needs root")?;
            anyhow::Ok(Self(File::open(OWN_NAMESPACE)?))
        };
        let namespace = std::thread::spawn(create).join().expect("it does not panic")?;
        namespace.ip("link set lo up")?;
        Ok(namespace)
    }

    /// Sockets, threads and processes that `work` starts stay in the namespace.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Return(File);
        impl Drop for Return {
            fn drop(&mut self) {
                setns(&self.0, CloneFlags::CLONE_NEWNET).expect("root can change namespace");
            }
        }
        let _return = Return(File::open(OWN_NAMESPACE).expect("/proc is mounted"));
        setns(&self.0, CloneFlags::CLONE_NEWNET).expect("root can change namespace");
        work()
    }

    /// Runs `script` on a runtime whose threads are all in the namespace.
    pub fn block_on<T>(&self, script: impl Future<Output = Result<T>>) -> Result<T> {
        self.enter(|| tokio::runtime::Runtime::new()?.block_on(script))
    }

    /// Runs a program to its end, and returns what it printed.
    pub fn output(&self, command: &mut Command) -> Result<String> {
        let output = self.enter(|| command.output()).with_context(|| format!("{command:?}"))?;
        ensure!(output.status.success(), "{command:?}: {}", str::from_utf8(&output.stderr)?);
        Ok(String::from_utf8(output.stdout)?)
    }

    pub fn ip(&self, arguments: &str) -> Result<String> {
        self.output(Command::new("ip").args(arguments.split_whitespace()))
    }

    /// `name` is a path under `/proc/sys/net`.
    pub fn sysctl(&self, name: &str, value: &str) -> Result<()> {
        Ok(self.enter(|| fs::write(format!("/proc/sys/net/{name}"), value))?)
    }

    /// One of the kernel's own counters, as `nstat` names it.
    pub fn statistic(&self, name: &str) -> Result<u64> {
        let line = self.output(Command::new("nstat").args(["-asz", name]))?;
        Ok(line.split_whitespace().nth(2).context("no such statistic")?.parse()?)
    }
}

/// `inside` is the gateway's machine. `outside` owns [`PROVIDER`], 192.0.2.128/25 and
/// 2001:db8:1::/48.
/// Answers to any other address go to a neighbour that does not exist, as those to forged ones do.
pub struct Network {
    pub inside: Namespace,
    pub outside: Namespace,
}

impl Network {
    /// Runs `script` inside a new network. It blocks, so async callers use `spawn_blocking`.
    pub fn run<T>(script: impl AsyncFnOnce(Arc<Self>) -> Result<T>) -> Result<T> {
        Self::with_outside_queues(1, script)
    }

    /// With more than one queue at the far end, the veth driver refuses native mode.
    pub fn with_outside_queues<T>(
        queues: u32,
        script: impl AsyncFnOnce(Arc<Self>) -> Result<T>,
    ) -> Result<T> {
        let network = Arc::new(Self { inside: Namespace::new()?, outside: Namespace::new()? });
        network.wire(queues)?;
        network.inside.block_on(script(Arc::clone(&network)))
    }

    fn wire(&self, outside_queues: u32) -> Result<()> {
        let Self { inside, outside } = self;
        let far_side = format!("/proc/{}/fd/{}", std::process::id(), outside.0.as_raw_fd());
        let mac = GATEWAY_MAC.map(|byte| format!("{byte:02x}")).join(":");
        for namespace in [inside, outside] {
            namespace.sysctl("ipv6/conf/default/accept_dad", "0")?;
            namespace.sysctl("ipv4/conf/all/rp_filter", "0")?;
            namespace.sysctl("ipv4/conf/default/rp_filter", "0")?;
        }
        inside.ip(&format!(
            "link add {INTERFACE} address {mac} numrxqueues 1 numtxqueues 1 type veth peer name \
             {OUTSIDE_INTERFACE} numrxqueues {outside_queues} numtxqueues {outside_queues} \
             netns {far_side}"
        ))?;
        for step in [
            format!("link set {OUTSIDE_INTERFACE} up"),
            format!("address add {PROVIDER}/24 dev {OUTSIDE_INTERFACE}"),
            format!("address add 2001:db8::2/64 dev {OUTSIDE_INTERFACE} nodad"),
            "route add local 192.0.2.128/25 dev lo".to_owned(),
            "route add local 2001:db8:1::/48 dev lo".to_owned(),
        ] {
            outside.ip(&step)?;
        }
        outside.sysctl("ipv6/ip_nonlocal_bind", "1")?;
        for step in [
            format!("link set {INTERFACE} up"),
            format!("address add {GATEWAY_V4}/24 dev {INTERFACE}"),
            format!("address add {GATEWAY_V6}/64 dev {INTERFACE} nodad"),
            "route add 2001:db8:1::/48 via 2001:db8::2".to_owned(),
            format!("neighbour add 192.0.2.3 lladdr 02:00:00:00:00:03 dev {INTERFACE}"),
            "route add default via 192.0.2.3".to_owned(),
        ] {
            inside.ip(&step)?;
        }
        Ok(())
    }

    /// Opens a connection to `port` of the gateway's machine from an outside address.
    pub async fn connect(&self, from: IpAddr, port: u16) -> Result<TcpStream> {
        let (socket, to) = self.outside.enter(|| match from {
            IpAddr::V4(_) => (TcpSocket::new_v4(), IpAddr::from(GATEWAY_V4)),
            IpAddr::V6(_) => (TcpSocket::new_v6(), IpAddr::from(GATEWAY_V6)),
        });
        let socket = socket?;
        socket.set_nodelay(true)?;
        socket.bind(SocketAddr::new(from, 0))?;
        Ok(socket.connect(SocketAddr::new(to, port)).await?)
    }
}
