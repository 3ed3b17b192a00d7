//! Taking up runs that had to wait for an approval.

use skillcell::{Error, Status, StoredRun, code};

use super::{Agent, Conversation, Observer, RunResult};

impl RunResult {
    /// As it is kept for a week: like a job, without its inputs.
    pub(super) fn stored(&self) -> serde_json::Value {
        let mut kept = self.clone();
        kept.calls.iter_mut().for_each(|call| drop(call.input.take()));
        serde_json::json!(kept)
    }

    /// How a stored run stands.
    pub fn of(run: &StoredRun) -> Result<Self, Error> {
        let result: Self = serde_json::from_str(&run.result).map_err(Error::internal)?;
        if run.is_lost == 0 {
            return Ok(Self { job_id: run.job_id.clone(), ..result });
        }
        let error = Error::new(code::OUTCOME_UNKNOWN, "the host stopped while this run was going on");
        Ok(Self {
            status: Status::Error,
            error: Some(error.with_hint("its trace has the calls that it made".to_owned())),
            job_id: None,
            ..result
        })
    }
}

impl Agent {
    /// Goes on with a stored run, as the caller that started it. None if it has ended, or another process holds it.
    pub async fn resume(&self, run_id: &str, observer: &dyn Observer) -> Result<Option<RunResult>, Error> {
        let Some((state, mut template)) = self.host().runs().claim(run_id).await? else { return Ok(None) };
        let mut talk: Conversation = serde_json::from_value(state).map_err(Error::internal)?;
        (template.cancel, template.approved) = (self.template.cancel.clone(), self.template.approved);
        Ok(Some(self.clone().with_template(template).stretch(&mut talk, observer, false).await))
    }
}
