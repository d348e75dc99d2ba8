use crate::Options;

pub async fn run(_: &Options) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
