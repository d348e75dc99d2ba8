use super::*;

/// One token a second and a burst of 100, so that a test's own duration hardly refills it.
fn rated() -> GatewayLimits {
    let (messages_per_second, burst) = (NonZeroU32::new(1), NonZeroU32::new(100));
    GatewayLimits { messages_per_second, burst, ..GatewayLimits::default() }
}

fn admitted(admission: &Admission, tenant: &str, class: Class, load: Load, offers: usize) -> usize {
    let applicant = Applicant { class, tenant: &tenant.into(), tenant_rate: None };
    (0..offers).filter(|_| admission.admit(applicant, load)).count()
}

fn classes_admitted(admission: &Admission, load: Load) -> [bool; 3] {
    Class::ALL.map(|class| admitted(admission, "a", class, load, 1) == 1)
}

#[test]
fn bulk_is_shed_first_then_normal_and_a_reserve_stays_for_critical() {
    let admission = Admission::new(rated());
    let taken = [Class::Bulk, Class::Normal, Class::Critical]
        .map(|class| admitted(&admission, "a", class, Load::default(), 200));
    for (taken, expected) in taken.into_iter().zip([50, 30, 20]) {
        assert!(taken.abs_diff(expected) <= 2, "{taken} for {expected}");
    }
}

#[test]
fn requests_in_flight_shed_by_class() {
    let admission = Admission::new(GatewayLimits::default());
    let at = |in_flight| classes_admitted(&admission, Load { in_flight, ..Load::default() });
    assert_eq!(at(2047), [true, true, true]);
    assert_eq!(at(2048), [true, true, false]);
    assert_eq!(at(3277), [true, false, false]);
    assert_eq!(at(4096), [false, false, false]);
}

#[test]
fn slow_commits_shed_all_but_critical() {
    let admission = Admission::new(GatewayLimits::default());
    let at = |millis| {
        let commit_delay = Duration::from_millis(millis);
        classes_admitted(&admission, Load { commit_delay, ..Load::default() })
    };
    assert_eq!(at(600), [true, true, false]);
    assert_eq!(at(60_000), [true, false, false]);
}

#[test]
fn the_heaviest_tenant_is_shed_first() {
    let admission = Admission::new(GatewayLimits::default());
    let near = Load { in_flight: 1900, ..Load::default() };
    assert_eq!(admitted(&admission, "light", Class::Bulk, near, 10), 10);
    assert!(admitted(&admission, "heavy", Class::Bulk, near, 1000) <= 10);
    assert_eq!(admitted(&admission, "light", Class::Bulk, near, 10), 10);
}

#[test]
fn a_tenant_over_its_rate_spends_nobody_elses_tokens() {
    let admission = Admission::new(rated());
    let tenant_rate = NonZeroU32::new(1);
    let applicant = Applicant { class: Class::Critical, tenant: &"a".into(), tenant_rate };
    assert!((0..500).filter(|_| admission.admit(applicant, Load::default())).count() <= 3);
    assert_eq!(admitted(&admission, "b", Class::Critical, Load::default(), 97), 97);
}

#[test]
fn changing_a_threshold_does_not_refill_the_bucket() {
    let admission = Admission::new(rated());
    admitted(&admission, "a", Class::Critical, Load::default(), 100);
    admission.set_limits(GatewayLimits { shed_bulk_at: 0.4, ..rated() });
    assert!(admitted(&admission, "a", Class::Critical, Load::default(), 100) <= 2);
}
