//! Why a packet passed or was dropped.

macro_rules! reasons {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// Each reason implies its verdict: those from `Malformed` on are drops.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Reason {
            $($(#[$doc])* $variant,)*
        }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its label in metrics.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

reasons! {
    /// Not aimed at the webhook port.
    Other = "other",
    ProviderSyn = "provider_syn",
    LearnedSyn = "learned_syn",
    UnknownSyn = "unknown_syn",
    Connection = "connection",
    /// Completes a handshake that was answered with a SYN cookie.
    Cookie = "cookie",
    /// Nothing listens in this namespace, so the connection may end elsewhere.
    NoSocket = "no_socket",
    /// Not a SYN, and only SYNs are limited.
    Unchecked = "unchecked",
    /// Belongs to no connection. The kernel answers with a reset.
    Stray = "stray",
    /// Might be TCP, but its port cannot be read.
    Unreadable = "unreadable",
    /// A map failed, so the packet gets the benefit of the doubt.
    Failure = "failure",

    Malformed = "malformed",
    Fragment = "fragment",
    Denied = "denied",
    NonessentialPort = "nonessential_port",
    ProviderCeiling = "provider_ceiling",
    LearnedCeiling = "learned_ceiling",
    UnknownBudget = "unknown_budget",
    SourceSynRate = "source_syn_rate",
    SourcePacketRate = "source_packet_rate",
    StrayBudget = "stray_budget",
    UnreadableBudget = "unreadable_budget",
}

impl Reason {
    #[inline(always)]
    pub fn drops(self) -> bool {
        self as u8 >= Self::Malformed as u8
    }
}
