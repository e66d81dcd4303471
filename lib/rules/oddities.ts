export type { AnomalyCount as Oddity } from './anomalies.js';
