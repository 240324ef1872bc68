//! Against a cluster of the real etcd.

mod exact {
    use e2e::etcd::Cluster;
    use harness::{Result, Scenario};

    #[harness::e2e(requires = ["etcd", "etcdctl"], timeout = "2m")]
    async fn the_majority_goes_on_without_its_leader(s: Scenario) -> Result {
        let cluster = Cluster::start(&s).await?;
        let old = s.eventually("a leader", || cluster.leader_among(&[0, 1, 2])).await?;
        let rest = [(old + 1) % 3, (old + 2) % 3];

        let split = s.partition([&cluster.nodes[old]], rest.map(|n| &cluster.nodes[n])).await?;
        let new = s.eventually("another leader", || cluster.leader_among(&rest)).await?;
        s.eventually("the majority writes", || cluster.ask(new, &["put", "key", "majority"]))
            .await?;
        assert_eq!(cluster.ask(old, &["put", "key", "minority"]).await?, None);
        split.heal().await?;

        for n in 0..3 {
            let value = s.eventually("each node reads", || cluster.ask(n, &["get", "key"])).await?;
            assert_eq!(value, "key\nmajority\n");
        }
        Ok(())
    }
}
