//! Each transition of the scheduler. Times are milliseconds after the agent's first pass.

use super::Event::*;
use super::*;

const INTERVAL: u64 = 60_000;

/// A name, the events with their times, the time of the decision, and the decision.
type Case<'a> = (&'a str, &'a [(u64, Event)], u64, Decision);

struct Clock(Instant);

impl Clock {
    fn at(&self, ms: u64) -> Instant {
        self.0 + Duration::from_millis(ms)
    }

    fn wait(&self, ms: u64) -> Decision {
        Decision::Wait(self.at(ms))
    }

    /// Returns a scheduler that has made its first pass, and has then been told of `events`.
    fn after(&self, events: &[(u64, Event)]) -> Scheduler {
        let mut scheduler = Scheduler::new(self.0, Duration::from_millis(INTERVAL), Duration::ZERO);
        assert_eq!(scheduler.begin_pass(&Due::default()), Some(Trigger::Start));
        events.iter().for_each(|&(ms, event)| scheduler.handle(event, self.at(ms)));
        scheduler
    }
}

fn due(resources: &[usize], overdue: &[usize], source: Option<Writing>) -> Due {
    let set = |indices: &[usize]| indices.iter().copied().collect();
    Due { resources: set(resources), overdue: set(overdue), source }
}

#[test]
fn events_lead_to_a_wait_a_focused_pass_or_a_full_pass() {
    let clock = Clock(Instant::now());
    let look_at = |resources| Decision::FocusedPass(due(resources, &[], None));
    let read = |writing| Decision::FocusedPass(due(&[], &[], Some(writing)));
    let full = |source| Decision::FullPass(due(&[], &[], source));
    let (finished, wanted) = (Writing::Finished, FullPassWanted(Trigger::Drift));
    let noise: Vec<_> = (0..=10).map(|n| (n * 500, SourceChanged)).collect();
    let shared: Vec<_> = (0..=12).map(|n| (n * 400, SharedFileTouched(1))).collect();
    let backed_off = BackedOff(1, clock.at(4_000));
    #[rustfmt::skip]
    let cases: &[Case<'_>] = &[
        ("nothing has happened", &[], 10, clock.wait(INTERVAL)),
        ("a burst may go on", &[(0, Touched(1))], 4, clock.wait(5)),
        ("a burst is one pass", &[(0, Touched(1)), (4, Touched(2))], 5, look_at(&[1, 2])),
        ("a stream delays nothing", &[(0, Touched(1)), (4, Touched(1))], 5, look_at(&[1])),
        ("a close ends a burst", &[(0, Touched(1)), (0, Closed(1))], 1, look_at(&[1])),
        ("a close alone is nothing", &[(0, Closed(1))], 10, clock.wait(INTERVAL)),
        ("a close ends no back-off", &[(0, backed_off), (0, Closed(1))], 10, clock.wait(4_000)),
        ("a shared file may be half written", &shared[..2], 600, clock.wait(900)),
        ("a close doesn't hurry it", &[shared[0], (0, Closed(1))], 1, clock.wait(500)),
        ("a shared file has gone quiet", &shared[..2], 900, look_at(&[1])),
        ("a shared file never goes quiet", &shared, 5_000, look_at(&[1])),
        ("a back-off runs", &[(0, backed_off)], 10, clock.wait(4_000)),
        ("a back-off holds up no other", &[(0, backed_off), (0, Touched(2))], 5, look_at(&[2])),
        ("a back-off ends", &[(0, backed_off)], 4_000, look_at(&[1])),
        ("a withheld repair is retried", &[(0, RepairWithheld(1))], 10, clock.wait(2_000)),
        ("the source is being written", &noise[..2], 600, clock.wait(1_500)),
        ("the source has gone quiet", &noise[..2], 1_500, read(finished)),
        ("the source stays busy", &noise[..10], 4_600, clock.wait(5_000)),
        ("the source never goes quiet", &noise, 5_000, read(Writing::Continuing)),
        ("the source has been read", &[(0, SourceChanged), (1, SourceRead)], 9_000, clock.wait(INTERVAL)),
        ("a reload waits for no quiet", &[(0, SourceWanted), (1, SourceChanged)], 1, read(finished)),
        ("a deferred reading is retried", &[(0, SourceWanted), (7, SourceDeferred)], 7, clock.wait(1_007)),
        ("a full pass reads the source", &[(0, wanted)], 0, full(Some(finished))),
        ("but not a half-written source", &[(0, wanted), (0, SourceChanged)], 0, full(None)),
        ("a resource is in flux", &[(0, PutOff(1)), (9_000, PutOff(1))], 9_000, clock.wait(15_000)),
        ("its flux may have ended", &[(0, PutOff(1)), (5, Touched(1))], 10, look_at(&[1])),
        ("it stays in flux", &[(0, PutOff(1))], 15_000, Decision::FocusedPass(due(&[1], &[1], None))),
        ("a pass could not begin", &[(0, PassCouldNotBegin), (1, Touched(1))], 10, clock.wait(30_000)),
        ("it is tried again", &[(0, PassCouldNotBegin)], 30_000, full(Some(finished))),
    ];
    for (case, events, now, expected) in cases {
        assert_eq!(&clock.after(events).decide(clock.at(*now)), expected, "{case}");
    }
}

#[test]
fn a_pass_takes_only_its_own_work_off_the_list() {
    let clock = Clock(Instant::now());
    let pending = [(0, Touched(1)), (0, BackedOff(2, clock.at(20_000))), (0, PutOff(3))];
    let cases = [
        ("a focused pass", None, None, 15_000),
        ("a focused pass that judged the resource in flux", None, Some(3), 20_000),
        ("a full pass", Some(Trigger::Source), None, INTERVAL),
    ];
    for (case, trigger, judged, next) in cases {
        let mut scheduler = clock.after(&pending);
        trigger.inspect(|&trigger| scheduler.handle(FullPassWanted(trigger), clock.at(0)));
        assert_eq!(scheduler.begin_pass(&due(&[1], &[], None)), trigger, "{case}");
        scheduler.end_pass(|index| Some(index) == judged);
        assert_eq!(scheduler.decide(clock.at(10)), clock.wait(next), "{case}");
    }
}

#[test]
fn a_transaction_postpones_a_pass_for_ten_seconds() {
    use Admission::{CompareOnly, Postpone, Proceed};
    let clock = Clock(Instant::now());
    let (drift, source) = (due(&[1], &[], None), due(&[], &[], Some(Writing::Finished)));
    let mut scheduler = clock.after(&[(0, Touched(1))]);
    for (now, work, is_busy, expected) in [
        (10, &drift, false, Proceed),
        (1_000, &drift, true, Postpone),
        (10_999, &source, true, Postpone),
        (11_500, &drift, true, CompareOnly),
        (12_000, &source, true, Proceed),
        (13_000, &drift, false, Proceed),
        (14_000, &drift, true, Postpone),
    ] {
        assert_eq!(scheduler.admit(work, is_busy, clock.at(now)), expected, "at {now}");
        let waits = scheduler.decide(clock.at(now)) == clock.wait(now + 250);
        assert_eq!(waits, expected == Postpone, "at {now}");
    }
}

#[test]
fn ticks_keep_to_the_offset_and_overrun_ones_are_skipped() {
    let clock = Clock(Instant::now());
    let mut scheduler = clock.after(&[]);
    scheduler.set_interval(clock.at(0), Duration::from_secs(60), Duration::from_secs(7));
    assert!(!scheduler.tick(clock.at(6_000)) && scheduler.tick(clock.at(7_000)));
    assert_eq!(scheduler.begin_pass(&Due::default()), Some(Trigger::Schedule));
    assert_eq!(scheduler.decide(clock.at(7_000)), clock.wait(67_000));
    scheduler.skip_ticks(clock.at(200_000));
    assert_eq!(scheduler.decide(clock.at(200_000)), clock.wait(247_000));
}
